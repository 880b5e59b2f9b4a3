/* Samples where each thread works, so that a wait can be traced to a function.
 *
 * The kernel writes the samples into a ring, and the thread reads them when its work ends. No signal is sent and no
 * descriptor kept, so the program notices nothing. Where the kernel refuses, places are known only as stretches. */
#include "probe.h"

#include <errno.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

/* In nanoseconds of CPU time, and primes so as not to keep step with the program. The fine ring is full after 7 s
 * of unbroken work, and the coarse one then stands in for up to 11 minutes. */
#define FINE_PERIOD 4999999
#define COARSE_PERIOD 499999993
#define RING_BYTES 32768

static PER_THREAD bool has_tried;

static size_t page_size(void) { return (size_t)sysconf(_SC_PAGESIZE); }

static size_t ring_size(void) { return (size_t)larger(RING_BYTES, (int64_t)page_size()); }

static struct ring open_ring(uint64_t period) {
    struct perf_event_attr event = {
        .size = sizeof event,
        .type = PERF_TYPE_SOFTWARE,
        .config = PERF_COUNT_SW_CPU_CLOCK,
        .sample_period = period,
        .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TIME,
        .exclude_kernel = 1,
        .exclude_hv = 1,
        .use_clockid = 1,
        .clockid = CLOCK_MONOTONIC,
    };
    const int file = (int)syscall(SYS_perf_event_open, &event, 0, -1, -1, PERF_FLAG_FD_CLOEXEC);
    if (file < 0) return (struct ring){NULL, 0};
    void *page = mmap(NULL, page_size() + ring_size(), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
    close(file);
    return (struct ring){page == MAP_FAILED ? NULL : page, 0};
}

void start_sampling(void) {
    if (has_tried || !may_sample()) return;
    has_tried = true;
    const int error = errno;
    self.coarse = open_ring(COARSE_PERIOD);
    if (self.coarse.page) self.fine = open_ring(FINE_PERIOD);
    errno = error;
}

void stop_sampling(bool is_mapped) {
    if (is_mapped && self.fine.page) munmap(self.fine.page, page_size() + ring_size());
    if (is_mapped && self.coarse.page) munmap(self.coarse.page, page_size() + ring_size());
    self.fine.page = self.coarse.page = NULL;
}

/* Returns false if the ring was full. It then holds only the start of the work, and nothing is booked. */
static bool read_ring(struct ring *ring, int64_t period, struct entry *place, int64_t from) {
    const size_t size = ring_size();
    const char *data = (const char *)ring->page + page_size();
    const uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
    const bool is_whole = head - ring->seen < size - 64;
    for (uint64_t at = ring->seen; place && is_whole && at < head;) {
        const struct perf_event_header *header = (const void *)(data + at % size);
        /* A record may wrap around the ring's end, but none of its words does. */
        const word address = *(const word *)(data + (at + 8) % size);
        const int64_t time = *(const int64_t *)(data + (at + 16) % size);
        at += (uint64_t)larger(header->size, 8);
        if (header->type != PERF_RECORD_SAMPLE) continue;
        if (is_spinning_at(address)) __atomic_fetch_add(&sums.spun[self.part != NULL], period, __ATOMIC_RELAXED);
        if (time >= from) book_sample(place, address, period);
    }
    ring->seen = head;
    __atomic_store_n(&ring->page->data_tail, head, __ATOMIC_RELEASE);
    return is_whole;
}

void take_samples(struct entry *place, int64_t from) {
    const int64_t clock = read_clock(CLOCK_MONOTONIC);
    const int64_t earliest = clock - (int64_t)((double)(now() - from) / ticks_in_a_nanosecond(clock));
    const bool is_whole = read_ring(&self.fine, FINE_PERIOD, place, from ? earliest : 0);
    read_ring(&self.coarse, COARSE_PERIOD, is_whole ? NULL : place, from ? earliest : 0);
}
