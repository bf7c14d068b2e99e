// Runs under QEMU, and does what `_native/launcher.py` and `_native/threads.py` do in a worker.
//
// Arguments: the two libraries, then a file for each buffer, the last of which has the steps. It
// reads pairs of a first and an end step, and answers each with a byte.

#include <dlfcn.h>
#include <fcntl.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

static void *pool;

static void *function(const char *path, const char *name) {
    void *library = dlopen(path, RTLD_NOW), *found = library ? dlsym(library, name) : NULL;
    if (!found) fprintf(stderr, "%s\n", dlerror()), exit(1);
    return found;
}

static void *map(const char *path) {
    int file = open(path, O_RDWR);
    return mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
}

static int acquire(void *lock, int waits) { return !sem_wait(lock); }

static void *second_thread(void *work) {
    ((void (*)(void *, int))work)(pool, 1);
    return NULL;
}

int main(int count, char **arguments) {
    const char *kernels = arguments[1], *threads = arguments[2];
    struct { void *buffers[9]; int threads, slices[3]; } context = {.threads = 2};
    for (int i = 0; i < 9; i++) context.buffers[i] = map(arguments[3 + i]);
    void *job[] = {&context, function(kernels, "count_tasks"), function(kernels, "run_task"),
                   map(arguments[12])};

    size_t pool_bytes = ((size_t (*)(void))function(threads, "pool_bytes"))();
    pool = mmap(NULL, pool_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    sem_t semaphores[2];
    void *locks[] = {semaphores, semaphores + 1};
    for (int i = 0; i < 2; i++) sem_init(locks[i], 0, 0);
    void (*set_up)(void *, int, int, void **, void *, void *) = function(threads, "set_up");
    set_up(pool, 2, 1, locks, acquire, sem_post);
    pthread_t thread;
    pthread_create(&thread, NULL, second_thread, function(threads, "work"));

    void (*run)(void *, void *, int, int) = function(threads, "run");
    for (int steps[2]; fread(steps, sizeof steps, 1, stdin); write(1, "", 1))
        run(pool, job, steps[0], steps[1]);
    return 0;
}
