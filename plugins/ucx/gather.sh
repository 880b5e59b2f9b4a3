# shellcheck shell=bash disable=SC2154

# ucx_gather VARIABLE...: prints the study's UCX settings, then UCX's and Intel MPI's lines of the run's output.
ucx_gather() {
    local name level=${UCX_LOG_LEVEL-}
    for name; do
        [[ $name != UCX_* || $name == UCX_LOG_* ]] || echo "scalerun: the study sets $name"
    done
    [[ ${level,,} =~ ^(info|debug|trace|req|data|async|func|poll) && ${UCX_LOG_FILE:-stdout} == std@(out|err) ]] ||
        echo 'scalerun: the log is incomplete'
    grep -ahsE -m 100000 ' UCX +(INFO|WARN|ERROR) |MPI startup\(\)' -- "$sr_dir.stdout" "$sr_dir.stderr" || true
}
