#!/usr/bin/env bash
# rank.sh EVENTS MULTIPLEX FOLDER LIBRARY PROGRAM...
sr_events=${1// /,} sr_multiplex=$2 sr_folder=$3 sr_library=$4
shift 4

export PAPI_EVENTS=$sr_events PAPI_OUTPUT_DIRECTORY=$sr_folder/rank-$SCALERUN_RANK.$SCALERUN_NODE.papi
[[ $sr_multiplex == false ]] || export PAPI_MULTIPLEX=1
if [[ $sr_library ]]; then
    # LD_PRELOAD cannot hold a path with a space, but the search path can.
    export LD_LIBRARY_PATH=${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}${sr_library%/*} LD_PRELOAD=${sr_library##*/}${LD_PRELOAD:+:$LD_PRELOAD}
fi
exec "$@"
