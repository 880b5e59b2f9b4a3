/* The bytes that a rank gives to an MPI call, or gets from one that only fetches.
 *
 * MPI lets a program pass rubbish for an argument that does not matter on its rank, and ends it if we ask about that
 * argument. So each rule reads only those that matter. */

enum rule {
    NO_BYTES,
    /* It has no bytes either, and a loop of such calls is a wait. */
    POLL,
    /* The arguments start with a buffer, a count, a type and a rank. */
    SENT,
    COUNT_AT_2,
    COUNT_AT_3,
    FETCHED,
    REDUCE,
    REDUCE_SCATTER,
    GATHER,
    GATHERV,
    SCATTER,
    SCATTERV,
    ALLGATHER,
    ALLGATHERV,
    ALLTOALL,
    ALLTOALLV,
};

/* All are set by MPI_Init, and only for an MPI that we know. */
static struct {
    int (*type_size)(word type, int64_t *size);
    int (*rank)(word communicator, int *rank);
    int (*size)(word communicator, int *size);
    int (*remote_size)(word communicator, int *size);
    int (*is_inter)(word communicator, int *flag);
    word in_place;
} mpi;

static int ask(int (*question)(word, int *), word communicator) {
    int answer = 0;
    return question(communicator, &answer) == 0 ? answer : 0;
}

static int peers(word communicator) {
    return ask(ask(mpi.is_inter, communicator) ? mpi.remote_size : mpi.size, communicator);
}

static int64_t bytes_in(int64_t count, word type) {
    int64_t size = 0;
    return count > 0 && mpi.type_size(type, &size) == 0 && size > 0 ? count * size : 0;
}

static int64_t item(word counts, int place, bool is_large) {
    return is_large ? ((const int64_t *)counts)[place] : ((const int *)counts)[place];
}

static int64_t bytes_of(enum rule rule, const word *words, bool is_large) {
/* The upper half of a word that holds an int is undefined. */
#define COUNT(place) (is_large ? (int64_t)words[place] : (int)words[place])
#define BLOCK(place) bytes_in(COUNT(place), words[(place) + 1])
#define OWN_BLOCK(counts, type, communicator) \
    bytes_in(item(words[counts], ask(mpi.rank, words[communicator]), is_large), words[type])
/* MPI_PROC_NULL and MPI_ROOT are negative in every MPI. */
#define IS_RANK(place) ((int)words[place] >= 0)
#define IN_PLACE(place) (words[place] == mpi.in_place)
    switch (rule) {
    case NO_BYTES:
    case POLL: return 0;
    case SENT: return IS_RANK(3) ? BLOCK(1) : 0;
    case COUNT_AT_2: return BLOCK(2);
    case COUNT_AT_3: return BLOCK(3);
    case FETCHED: return IS_RANK(6) ? BLOCK(4) : 0;
    case REDUCE: return IS_RANK(5) ? BLOCK(2) : 0;
    case REDUCE_SCATTER: return OWN_BLOCK(2, 3, 5);
    case GATHER: return !IS_RANK(6) ? 0 : IN_PLACE(0) ? BLOCK(4) : BLOCK(1);
    case GATHERV: return !IS_RANK(7) ? 0 : IN_PLACE(0) ? OWN_BLOCK(4, 6, 8) : BLOCK(1);
    case SCATTER: return !IS_RANK(6) ? 0 : IN_PLACE(3) ? BLOCK(1) : BLOCK(4);
    case SCATTERV: return !IS_RANK(7) ? 0 : IN_PLACE(4) ? OWN_BLOCK(1, 3, 8) : BLOCK(5);
    case ALLGATHER: return IN_PLACE(0) ? BLOCK(4) : BLOCK(1);
    case ALLGATHERV: return IN_PLACE(0) ? OWN_BLOCK(4, 6, 7) : BLOCK(1);
    case ALLTOALL: return (IN_PLACE(0) ? BLOCK(4) : BLOCK(1)) * peers(words[6]);
    case ALLTOALLV: {
        const int counts = IN_PLACE(0) ? 5 : 1;
        int64_t count = 0;
        for (int peer = peers(words[8]); peer-- > 0;) count += item(words[counts], peer, is_large);
        return bytes_in(count, words[counts + 2]);
    }
    }
    return 0;
}
