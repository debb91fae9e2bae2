# For EL9, with the CRB and EPEL repositories. `packaging/make-tarball` makes Source0.
Name:           runslot
Version:        0.4.0
Release:        1%{?dist}
Summary:        CPU grants, perf_event isolation and exact usage for batch jobs
# The project has not chosen a licence. docs/install.md lists those of the code that is linked in.
License:        LicenseRef-Unspecified
Source0:        %{name}-%{version}.tar.gz

BuildRequires:  gcc-c++ >= 11
BuildRequires:  cmake >= 3.21
BuildRequires:  make
BuildRequires:  pkgconf-pkg-config
BuildRequires:  glibc-static
BuildRequires:  libstdc++-static
BuildRequires:  hwloc-devel >= 2.4
BuildRequires:  systemd-devel
BuildRequires:  sqlite-devel
BuildRequires:  libseccomp-devel >= 2.5
BuildRequires:  libcap-devel
BuildRequires:  json-devel >= 3.10
BuildRequires:  cli11-devel >= 2.1
BuildRequires:  fmt-devel >= 8
BuildRequires:  tomlplusplus-devel >= 3
Provides:       bundled(mustache) = 4.1
Requires:       diffutils
# These are loaded when they are first needed.
Requires:       hwloc-libs >= 2.4, libcap, libseccomp >= 2.5, sqlite-libs, systemd-libs
Requires(pre):  findutils
Requires(preun): findutils, grep

%description
runslot gives each job on a batch worker node CPUs of its own and a record of
its true usage: Docker and Podman containers, HTCondor's plain and Apptainer
jobs, and any other command. It keeps jobs off the performance counters, and
can clear the node for a benchmark. It has no daemon.

Installing it changes nothing until `runslot setup` is run.

%prep
%autosetup

%build
%cmake -DCMAKE_BUILD_TYPE=Release -DBUILD_TESTING=OFF
%cmake_build

%install
%cmake_install
install -D -m 644 packaging/config.json %{buildroot}%{_sysconfdir}/runslot/config.json
install -d %{buildroot}%{_sysconfdir}/runslot/config.d
# The examples' interpreters are no dependencies of the package.
find %{buildroot}%{_datadir}/doc -type f -exec chmod 644 {} +

%pre -f packaging/preinst

%post -f packaging/postinst

%preun -f packaging/prerm

%files
%{_bindir}/runslot
%{_bindir}/runslot-*
%dir %{_sysconfdir}/runslot
%dir %{_sysconfdir}/runslot/config.d
%config(noreplace) %{_sysconfdir}/runslot/config.json
%{_prefix}/lib/systemd/system/runslot-*
%{_datadir}/runslot
%{_datadir}/bash-completion/completions/runslot
%{_mandir}/man8/runslot*.8*
%doc %{_datadir}/doc/runslot
