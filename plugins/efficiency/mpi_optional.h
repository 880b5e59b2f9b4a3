/* Applies the macro OPTIONAL to each symbol that an MPI may lack: those of MPI 4, with all forms for 64-bit counts. */
#define BOTH_NAMES(symbol, ...) OPTIONAL(MPI_##symbol, __VA_ARGS__) OPTIONAL(PMPI_##symbol, __VA_ARGS__)

#define CALL(name, arguments, rule)
#define CALL_AND_LARGE(name, arguments, rule) CALL(name, arguments, rule) BOTH_NAMES(name##_c, name, arguments, true)
#include "mpi_calls.h"
#undef CALL
#define CALL(name, arguments, rule) BOTH_NAMES(name, name, arguments, false)
#include "mpi4_calls.h"

#undef CALL
#undef CALL_AND_LARGE
#undef BOTH_NAMES
