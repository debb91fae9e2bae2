"""Open MPI 4 and 5 in jobs on a node with SMT."""
import json
import shutil
import subprocess

import pytest

from harness.machine import HELPERS, cpu_set, read

MPIRUNS = {4: "/usr/bin/mpirun", 5: "/opt/runslot-openmpi/bin/mpirun"}
VARIABLES = "OMPI_MCA_orte_set_default_slots", "PRTE_MCA_rmaps_default_mapping_policy"
# N is the job's CPUs.
LINES = ["-np N", "-np 2 --map-by socket:PE=2 --bind-to core", "-np 2 --map-by slot:PE=2", "-np 1", "-np 2", "",
         "-np 2 --bind-to core", "-np N --bind-to none", "-np N --use-hwthread-cpus", "-np 2 --map-by ppr:1:socket",
         "-np 2 --map-by core:nooversubscribe"]
# The job has the whole of an empty node, or the two threads of the core that is left on a full one.
NODES = {"empty": ("", 8), "full": ("0-5", 2)}


def ranks(node, version, line, cpus, plain=False):
    """The number of CPUs of each. A plain cpuset of the same CPUs is the job's own, without the variables."""
    without = [f"--unset={name}" for name in VARIABLES] * plain
    job = node.job("--cpus", cpus, "--", "env", *without, MPIRUNS[version], "--allow-run-as-root",
                   *line.replace("N", str(cpus)).split(), HELPERS / "job", "cpus", stdin=subprocess.DEVNULL)
    return [len(cpu_set(said.split()[1])) for said in job.communicate()[0].splitlines() if said.startswith("cpus ")]


@pytest.fixture(params=MPIRUNS)
def version(request):
    if not shutil.which(MPIRUNS[request.param]):
        pytest.skip(f"needs Open MPI {request.param}")
    return request.param


@pytest.mark.guest
def test_mpirun_starts_a_rank_on_each_thread_and_still_counts_cores(node, version):
    node.configure(reserved_cpus="0-5")
    assert ranks(node, version, "-np N", 2) == [2, 2]
    node.configure(reserved_cpus="")
    assert ranks(node, version, "-np 2 --map-by slot:PE=2", 8) == [4, 4]


@pytest.mark.guest
@pytest.mark.thorough
@pytest.mark.parametrize("load", NODES)
def test_each_line_that_starts_in_a_plain_cpuset_starts_with_no_fewer_cpus(node, version, load):
    reserved, cpus = NODES[load]
    node.configure(reserved_cpus=reserved)
    found = {line: (ranks(node, version, line, cpus, plain=True), ranks(node, version, line, cpus)) for line in LINES}
    print(json.dumps(found))
    assert len(found["-np N"][1]) == cpus and not found["-np N"][0]
    assert [line for line, (plain, ours) in found.items()
            if plain and (len(ours) < len(plain) or min(ours) < min(plain))] == []


@pytest.mark.guest
def test_a_jobs_own_setting_stays(node):
    for own, expected in ([], "hwthreads"), ([f"{VARIABLES[0]}=cores"], "cores"):
        job = node.start(shares=200, env=own)
        variables = read(f"/proc/{job.pid}/environ").split("\0")
        assert [entry for entry in variables if VARIABLES[0] in entry] == [f"{VARIABLES[0]}={expected}"]
        job.delete()
