# shellcheck shell=bash disable=SC2317
# What tests/emulated-cluster runs on the login node. Each node has two sockets, CPUs 0-3 and 4-7, with two cores each.
set -uo pipefail
cp -R /share/*.toml /share/*.c ~ && cd ~ || exit
mkdir -p .config/scalerun && mv sites.toml .config/scalerun
failures=0

# expect WHAT EXPECTED FOUND
expect() {
    if [[ $3 == "$2" ]]; then echo "ok: $1"; return; fi
    printf 'FAILED: %s\n--- expected\n%s\n--- found\n%s\n' "$@"
    failures=$((failures + 1))
}

# run STUDY SITE
run() {
    scalerun run "$1.toml" --site "$2" >"$1.log" 2>&1
    local status=$?
    expect "$1.toml runs" 0 "$status"
    ((status == 0)) || cat "$1.log"
}

# fields STUDY NAME: one text field of each run.
fields() { scalerun results "$1.toml" --view runs --format json | grep -oP "\"$2\":\"?\K[^\",]*(,[0-9][^\",]*)*"; }

tally() { sort | uniq -c | sed 's/^ *//'; }

binding() {
    run binding whole
    expect 'each distribution is the same under srun, Open MPI and MPICH' \
        $'3 0@n1:0-1 1@n1:2-3 2@n2:0-1 3@n2:2-3\n3 0@n1:0-1 1@n1:4-5 2@n2:0-1 3@n2:4-5' "$(fields binding placement | tally)"
    run launchers whole
    expect "with their own binding or none, no launcher's ranks share a core" '' "$(fields launchers code | grep -E 'oversubscribed|wrong_')"
}

sharing() {
    run sharing shared
    expect 'on a shared node each thread gets a core' '' "$(fields sharing code | grep -E 'oversubscribed|wrong_')"
    expect 'each run saw two cores' '3 cores 2' "$(cat campaigns/sharing/shared/runs/*/*/stdout | tally)"
}

memory() {
    run baseline whole
    run memory whole
    expect 'a kill on the second node raises the memory' $'2 2' "$(fields memory attempts | tally)"
}

nfs() {
    scalerun run nfs.toml --site whole --detach >nfs.log 2>&1
    while [[ $(squeue -h) ]]; do sleep 5; done
    expect 'the graph ends with no scalerun alive' $'1 build\n2 mesh\n4 run' "$(tally <ledger)"
    run nfs whole
    expect 'nothing runs twice, and all is read' $'4\n4' "$(grep -c run ledger; fields nfs state | grep -c succeeded)"
    expect "doctor starts the study's own MPI on both nodes" 1 "$(scalerun doctor nfs.toml --site whole | tee doctor.log | grep -c '0@n1:.* 1@n2:')"
    cat doctor.log
}

mpicc.openmpi -o hold.openmpi hold.c && mpicc.mpich -o hold.mpich hold.c || exit
for check; do
    "$check"
    echo "$check took until $SECONDS s"
done
exit $((failures > 0))
