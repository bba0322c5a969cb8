/* libcuda.so.1, and the link to `warpwright exec`. src/link.rs describes the messages. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/un.h>
#include <unistd.h>

#include "link.h"

enum { NEW_PROCESS, NEW_THREAD, CALL, RESULT };
enum { RETURN, MAP, UNMAP, ALLOCATE, PRINT, FLUSH, FIND_SYMBOL, START_CALLBACK_THREAD, INVOKE };

struct message {
    uint32_t kind, major;
    char name[64];
    word words[ARGUMENTS];
};

struct command {
    word kind, words[4];
};

/* Room for one file descriptor beside a message. */
union attachment {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_once_t once = PTHREAD_ONCE_INIT;
static pthread_key_t thread_key;
/* Stays open while the process lives, so that its end tells `warpwright` of the process's end. */
static int process_socket = -1;
/* The last process to connect with this memory: after a fork, the parent. */
static pid_t connected_process;
static __thread int thread_socket = -1;
/* Waking a core costs more than most calls, so with a core to spare a thread looks this often first. */
static int looks_before_sleep;

static _Noreturn void lose_link(void) {
    static const char text[] = "error: the link to `warpwright exec` is broken, so the program ends\n";
    ssize_t written = write(STDERR_FILENO, text, sizeof text - 1);
    (void)written;
    _exit(1);
}

static void send_message(int socket_fd, struct message *message, int file) {
    struct iovec data = {message, sizeof *message};
    struct msghdr packet = {.msg_iov = &data, .msg_iovlen = 1};
    union attachment attachment = {.header = {.cmsg_len = CMSG_LEN(sizeof file), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS}};
    if (file >= 0) {
        memcpy(CMSG_DATA(&attachment.header), &file, sizeof file);
        packet.msg_control = &attachment;
        packet.msg_controllen = sizeof attachment;
    }
    while (sendmsg(socket_fd, &packet, MSG_NOSIGNAL) < 0) {
        if (errno != EINTR) lose_link();
    }
}

/* Returns the file descriptor that came with the command, or -1. */
static int receive_command(int socket_fd, struct command *command) {
    struct iovec data = {command, sizeof *command};
    union attachment attachment;
    struct msghdr packet = {.msg_iov = &data, .msg_iovlen = 1, .msg_control = &attachment, .msg_controllen = sizeof attachment};
    for (int look = 0; look < looks_before_sleep; look++) {
        if (poll(&(struct pollfd){.fd = socket_fd, .events = POLLIN}, 1, 0) != 0) break;
    }
    ssize_t bytes;
    while ((bytes = recvmsg(socket_fd, &packet, MSG_CMSG_CLOEXEC)) != (ssize_t)sizeof *command) {
        if (bytes >= 0 || errno != EINTR) lose_link();
    }
    int file = -1;
    if (CMSG_FIRSTHDR(&packet)) memcpy(&file, CMSG_DATA(&attachment.header), sizeof file);
    return file;
}

static int introduce(uint32_t kind, word number, int file) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    const char *path = getenv("WARPWRIGHT_SOCKET");
    snprintf(address.sun_path, sizeof address.sun_path, "%s", path ? path : "");
    int socket_fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
    while (connect(socket_fd, (struct sockaddr *)&address, sizeof address) < 0) {
        if (errno != EINTR) lose_link();
    }
    send_message(socket_fd, &(struct message){.kind = kind, .words = {number}}, file);
    return socket_fd;
}

static void disconnect_thread(void *unused) {
    (void)unused;
    if (thread_socket >= 0) close(thread_socket);
    thread_socket = -1;
}

/* The child of a fork is a process of its own, and connects at its first call. */
static void disconnect_child(void) {
    disconnect_thread(NULL);
    if (process_socket >= 0) close(process_socket);
    process_socket = -1;
    pthread_mutex_init(&lock, NULL);
}

static void initialise(void) {
    cpu_set_t cores;
    if (sched_getaffinity(0, sizeof cores, &cores) == 0 && CPU_COUNT(&cores) > 1) looks_before_sleep = 200;
    pthread_key_create(&thread_key, disconnect_thread);
    pthread_atfork(NULL, NULL, disconnect_child);
}

static void connect_thread(void) {
    pthread_once(&once, initialise);
    pthread_mutex_lock(&lock);
    if (process_socket < 0) {
        /* A process may always open its own memory, whatever the rules for debuggers are. */
        int memory = open("/proc/self/mem", O_RDWR | O_CLOEXEC);
        if (memory < 0) lose_link();
        process_socket = introduce(NEW_PROCESS, (word)connected_process, memory);
        connected_process = getpid();
        close(memory);
    }
    pthread_mutex_unlock(&lock);
    thread_socket = introduce(NEW_THREAD, (word)syscall(SYS_gettid), -1);
    pthread_setspecific(thread_key, &thread_key);
}

static void *serve_callbacks(void *unused) {
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    warpwright_call("serve callbacks", 0, (word[ARGUMENTS]){0});
    return unused;
}

static word obey(const struct command *command, int file) {
    const word *words = command->words;
    void *pointer = (void *)words[0];
    pthread_t thread;
    switch (command->kind) {
    case MAP:
        pointer = mmap(pointer, words[1], PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED_NOREPLACE, file, 0);
        close(file);
        return (word)pointer;
    case UNMAP:
        return (word)munmap(pointer, words[1]);
    case ALLOCATE:
        return (word)malloc(words[0]);
    case PRINT:
        fwrite(pointer, 1, words[1], stdout);
        free(pointer);
        return 0;
    case FLUSH:
        return (word)fflush(stdout);
    case FIND_SYMBOL:
        return (word)dlsym(RTLD_DEFAULT, pointer);
    case START_CALLBACK_THREAD:
        return (word)pthread_create(&thread, NULL, serve_callbacks, NULL);
    default:
        return ((word (*)(word, word, word))words[0])(words[1], words[2], words[3]);
    }
}

word warpwright_call(const char *name, uint32_t major, const word arguments[ARGUMENTS]) {
    int saved_errno = errno;
    if (thread_socket < 0) connect_thread();
    struct message message = {.kind = CALL, .major = major};
    snprintf(message.name, sizeof message.name, "%s", name);
    memcpy(message.words, arguments, sizeof message.words);
    for (;;) {
        struct command command = {0};
        send_message(thread_socket, &message, -1);
        int file = receive_command(thread_socket, &command);
        if (command.kind == RETURN) {
            errno = saved_errno;
            return command.words[0];
        }
        message.words[0] = obey(&command, file);
        message.kind = RESULT;
    }
}

#define MAJOR 0
#include "driver_names.h"
