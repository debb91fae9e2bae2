# A worker node with Docker and HTCondor. The package comes from a repository of the site's.
package { 'runslot': ensure => installed }

file { '/etc/runslot/config.d/10-site.json':
  content      => @(END),
    {"mode": "observe", "placement": "elastic", "confine_cgroups": ["user.slice"]}
    | END
  owner        => 'root',
  mode         => '0644',
  validate_cmd => '/usr/bin/runslot config check %',
  require      => Package['runslot'],
}

$reloads = { 'docker' => 'systemctl reload docker', 'htcondor' => 'condor_reconfig' }

$reloads.each |$what, $reload| {
  exec { "runslot setup ${what}":
    unless  => "runslot setup ${what} --check",
    path    => $facts['path'],
    require => File['/etc/runslot/config.d/10-site.json'],
  }
  ~> exec { $reload: refreshonly => true, path => $facts['path'] }
}

Exec['systemctl reload docker'] -> Exec['runslot setup htcondor']
