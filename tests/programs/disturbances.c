/* disturbances SCENARIO: does to the probe what could hang it or mix up two processes. */
#include <dirent.h>
#include <dlfcn.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "check.h"

/* NOLINTBEGIN(clang-analyzer-unix.Malloc): the leaks are what is measured */

static volatile sig_atomic_t stop, signals_seen;

static void map_and_unmap(size_t size)
{
    void *start = mmap(NULL, size, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(start != MAP_FAILED && munmap(start, size) == 0);
}

/* Spends most of its time inside the probe's lock. */
static void *churn(void *unused)
{
    while (!stop)
        free(malloc(100000));
    return unused;
}

/* Takes the probe's lock and none of libc's. */
static void *churn_mappings(void *unused)
{
    while (!stop)
        munmap((void *)4096, 4096);
    return unused;
}

static void wait_for(pid_t child)
{
    int status;
    CHECK(child > 0 && waitpid(child, &status, 0) == child && status == 0);
}

static void *fork_children(void *inherited)
{
    for (int i = 0; i < 50; i++) {
        pid_t child = fork();
        if (child == 0) {
            free(inherited);
            _exit(!malloc(5 * MIB));
        }
        wait_for(child);
    }
    return NULL;
}

/* The parent keeps 64 MiB, and each of 50 children 5 MiB. */
static void forks(void)
{
    pthread_t churner, forker;
    CHECK(pthread_create(&churner, NULL, churn, NULL) == 0);
    CHECK(pthread_create(&forker, NULL, fork_children, malloc(64 * MIB)) == 0);
    pthread_join(forker, NULL);
    stop = 1;
    pthread_join(churner, NULL);
}

/* Children that run no fork handlers. The parent keeps 64 MiB mapped and, after them, 7 allocated.
 */
static void bare_children(void)
{
    void *inherited = mmap(NULL, 64 * MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    pid_t (*bare_fork)(void) = dlsym(RTLD_DEFAULT, "_Fork");
    pthread_t churner;
    CHECK(pthread_create(&churner, NULL, churn, NULL) == 0);
    for (int i = 0; i < 50; i++) {
        pid_t child =
            bare_fork && i % 2 ? bare_fork() : (pid_t)syscall(SYS_clone, SIGCHLD, 0, 0, 0, 0);
        if (child == 0) {
            munmap(inherited, 64 * MIB);
            map_and_unmap(512 * MIB);
            _exit(0);
        }
        wait_for(child);
    }
    pid_t child = vfork(); /* NOLINT(*vfork, *unsafe-functions) */
    if (child == 0)
        _exit(0);
    wait_for(child);
    CHECK(posix_spawnp(&child, "true", NULL, NULL, (char *[]){"true", NULL}, environ) == 0);
    wait_for(child);
    stop = 1;
    pthread_join(churner, NULL);
    CHECK(malloc(7 * MIB));
}

static void on_timer(int number)
{
    (void)number;
    map_and_unmap(MIB); /* NOLINT(bugprone-signal-handler): two system calls */
    if (++signals_seen == 2000)
        _exit(0);
}

/* A handler enters the probe while the same thread is inside it, and at last exits from there. */
static void signals(void)
{
    CHECK(sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_timer}, NULL) == 0);
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){{0, 200}, {0, 200}}, NULL) == 0);
    churn(NULL);
}

static void park(int number)
{
    (void)number;
    signals_seen = 1;
    for (;;)
        pause();
}

/* Stops threads for good, as a garbage collector might, until one is caught holding the lock. */
static void stuck_thread(void)
{
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = park}, NULL) == 0);
    for (time_t waited = 0; waited < 9;) {
        pthread_t thread;
        signals_seen = 0;
        CHECK(pthread_create(&thread, NULL, churn_mappings, NULL) == 0);
        usleep(2000);
        pthread_kill(thread, SIGUSR1);
        while (!signals_seen)
            usleep(100);
        time_t start = time(NULL);
        map_and_unmap(MIB);
        waited = time(NULL) - start;
    }
}

static void list(const char *path)
{
    DIR *directory = opendir(path);
    int count = 0;
    CHECK(directory);
    while (readdir(directory))
        count++;
    closedir(directory);
    printf("%s %d\n", path, count);
}

/* Prints what must be the same without the probe. */
static void traces(void)
{
    free(malloc(MIB));
    pid_t child = fork();
    if (child)
        wait_for(child);
    list("/proc/self/fd");
    list("/proc/self/task");
    printf("dlerror %d\n", dlerror() != NULL);
}

/* NOLINTEND(clang-analyzer-unix.Malloc) */

int main(int count, char **arguments)
{
    (void)count;
    static const scenario all[] = {{"forks", forks},     {"bare_children", bare_children},
                                   {"signals", signals}, {"stuck_thread", stuck_thread},
                                   {"traces", traces},   {0}};
    return run_scenario(all, arguments);
}
