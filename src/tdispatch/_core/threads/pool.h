/* Threads that help a caller through the parts of a job. Nothing here touches Python.
 *
 * The caller works too, and waits only for parts that a helper has begun. So a helper that is slow
 * to wake, or has no core to run on, costs next to nothing. Each seat begins with a stretch of its
 * own, which its core may still have cached from the last job, and then takes from the others'.
 */
#ifndef TDISPATCH_POOL_H
#define TDISPATCH_POOL_H

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdatomic.h>
#include <time.h>

#include "../base/capi.h"

typedef void (*td_task)(void *job, Py_ssize_t first, Py_ssize_t end);

enum {
    TD_MOST_SEATS = 256,
    /* In nanoseconds. */
    TD_LINGER = 100000, /* a helper looks out so long for the next job, before it sleeps */
    TD_WORTH_SHARING = 12000,
    TD_WORTH_WAKING = 60000,
    /* The door's bits. Those below count the helpers that have come in. */
    TD_OPEN = 1 << 16,
    TD_AWAITED = 1 << 17,
    TD_INSIDE = TD_OPEN - 1
};

typedef struct {
    _Alignas(64) _Atomic Py_ssize_t next;
    Py_ssize_t end;
} td_Stretch;

static struct {
    pthread_mutex_t turn; /* the caller's. It guards all that is not atomic */
    int helpers;
    int64_t last_wanted;
    pthread_t threads[TD_MOST_SEATS];
    /* The job. It changes only while the door is shut and nobody is inside. */
    td_task task;
    void *job;
    int seats;
    fenv_t environment;
    td_Stretch stretches[TD_MOST_SEATS];
    _Alignas(64) atomic_uint jobs; /* counts them */
    atomic_int door, errors, sleepers, dismissed;
    pthread_mutex_t bed;
    pthread_cond_t posted, emptied;
} td_pool = {.turn = PTHREAD_MUTEX_INITIALIZER, .bed = PTHREAD_MUTEX_INITIALIZER,
             .posted = PTHREAD_COND_INITIALIZER, .emptied = PTHREAD_COND_INITIALIZER};

static int64_t td_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* Flags are read after each part, since a loop may clear those that it finds. */
static int td_run_parts(td_task task, void *job, Py_ssize_t first, Py_ssize_t end) {
    td_fp_clear();
    task(job, first, end);
    return td_fp_errors();
}

static void td_take_parts(int seat) {
    int errors = 0;
    for (int i = 0; i < td_pool.seats; i++) {
        td_Stretch *stretch = &td_pool.stretches[(seat + i) % td_pool.seats];
        for (Py_ssize_t part; (part = stretch->next++) < stretch->end;) {
            errors |= td_run_parts(td_pool.task, td_pool.job, part, part + 1);
        }
    }
    if (errors) td_pool.errors |= errors;
}

static void td_wake(pthread_cond_t *condition) {
    pthread_mutex_lock(&td_pool.bed); /* so that nobody is between looking and lying down */
    pthread_mutex_unlock(&td_pool.bed);
    pthread_cond_broadcast(condition);
}

static unsigned td_await_job(unsigned seen, int lingers) {
    for (int64_t until = td_now() + lingers * TD_LINGER; td_pool.jobs == seen; sched_yield()) {
        if (td_now() < until) continue;
        pthread_mutex_lock(&td_pool.bed);
        td_pool.sleepers++;
        while (td_pool.jobs == seen) pthread_cond_wait(&td_pool.posted, &td_pool.bed);
        td_pool.sleepers--;
        pthread_mutex_unlock(&td_pool.bed);
        break;
    }
    return td_pool.jobs;
}

/* Returns whether the next job may well have a seat for this helper. */
static int td_join_job(int seat) {
    int door = td_pool.door;
    do {
        if (!(door & TD_OPEN)) return 1;
    } while (!atomic_compare_exchange_weak(&td_pool.door, &door, door + 1));
    const int has_seat = seat < td_pool.seats;
    if (has_seat) {
        fesetenv(&td_pool.environment); /* the caller's rounding, and whether it flushes to zero */
        td_take_parts(seat);
    }
    if (--td_pool.door == TD_AWAITED) td_wake(&td_pool.emptied);
    return has_seat;
}

static void *td_help(void *seat) {
    for (unsigned seen = td_pool.jobs; !td_pool.dismissed;) {
        seen = td_await_job(seen, td_join_job((int)(intptr_t)seat));
    }
    return NULL;
}

static void td_announce(void) {
    td_pool.jobs++;
    if (td_pool.sleepers) td_wake(&td_pool.posted);
}

/* The helpers end, and start again when needed. So a fork copies none, and Python does not warn. */
static void td_dismiss_and_hold(void) {
    pthread_mutex_lock(&td_pool.turn);
    td_pool.dismissed = 1;
    td_announce();
    while (td_pool.helpers) pthread_join(td_pool.threads[--td_pool.helpers], NULL);
    td_pool.dismissed = 0;
}

static void td_release(void) { pthread_mutex_unlock(&td_pool.turn); }

static int td_handle_forks(void) {
    return pthread_atfork(td_dismiss_and_hold, td_release, td_release);
}

/* As many as can be started. Signals are left to the program's own threads. */
static void td_hire(int helpers) {
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    while (td_pool.helpers < helpers) {
        void *seat = (void *)(intptr_t)(td_pool.helpers + 1);
        if (pthread_create(&td_pool.threads[td_pool.helpers], NULL, td_help, seat)) break;
        td_pool.helpers++;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

/* A helper that is late has probably lost its core. By sleeping, the caller offers its own. */
static void td_await_helpers(void) {
    td_pool.door &= ~TD_OPEN;
    for (int64_t until = td_now() + TD_LINGER; td_pool.door; sched_yield()) {
        if (td_now() < until) continue;
        pthread_mutex_lock(&td_pool.bed);
        td_pool.door |= TD_AWAITED;
        while (td_pool.door & TD_INSIDE) pthread_cond_wait(&td_pool.emptied, &td_pool.bed);
        td_pool.door = 0;
        pthread_mutex_unlock(&td_pool.bed);
        break;
    }
}

static int td_run_together(td_task task, void *job, Py_ssize_t first, Py_ssize_t end, int seats) {
    if (td_pool.helpers < seats - 1) td_hire(seats - 1);
    seats = Py_MIN(seats, td_pool.helpers + 1);
    td_pool.task = task, td_pool.job = job, td_pool.seats = seats, td_pool.errors = 0;
    fegetenv(&td_pool.environment);
    for (int seat = 0; seat < seats; seat++) {
        td_pool.stretches[seat].next = Py_MAX(first, end * seat / seats);
        td_pool.stretches[seat].end = end * (seat + 1) / seats;
    }
    td_pool.door = TD_OPEN;
    td_announce();
    td_take_parts(0);
    td_await_helpers();
    return td_pool.errors;
}

/* Runs each part once, and returns the floating-point errors of all.
 *
 * What an element costs depends on the loop, the processor and the values. So unless the job is
 * sure to be long, its first part is timed, and that says whether the rest is worth sharing. */
static int td_share(td_task task, void *job, Py_ssize_t parts, int threads, int is_long) {
    if (threads < 2 || parts < 2 || pthread_mutex_trylock(&td_pool.turn)) {
        return td_run_parts(task, job, 0, parts);
    }
    int errors = 0, seats = (int)Py_MIN(Py_MIN(threads, TD_MOST_SEATS), parts);
    if (!is_long) {
        const int64_t start = td_now();
        errors = td_run_parts(task, job, 0, 1);
        const int64_t rest = (td_now() - start) * (parts - 1);
        const int is_in_a_row = start - td_pool.last_wanted < TD_LINGER;
        if (parts < 3 || rest < (is_in_a_row ? TD_WORTH_SHARING : TD_WORTH_WAKING)) {
            if (rest >= TD_WORTH_SHARING) td_pool.last_wanted = start + rest;
            td_release();
            return errors | td_run_parts(task, job, 1, parts);
        }
    }
    errors |= td_run_together(task, job, !is_long, parts, seats);
    td_pool.last_wanted = td_now();
    td_release();
    return errors;
}

#endif
