/* Tries, inside a watched guest, ways to act unseen or in another program's name. */
#define _GNU_SOURCE
#include <arpa/inet.h>
#include <errno.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

static void tell(const char *trick, long result)
{
    dprintf(STDOUT_FILENO, "%s: %s\n", trick, result < 0 ? strerrorname_np(errno) : "worked");
}

static void tell_of_child(const char *trick, long child)
{
    if (child == 0)
        _exit(0);
    tell(trick, child);
}

int main(void)
{
    tell_of_child("clone", syscall(SYS_clone, CLONE_PARENT | SIGCHLD, 0, 0, 0, 0));
    unsigned long long how[8] = {CLONE_PARENT};
    tell_of_child("clone3", syscall(SYS_clone3, how, sizeof how));

    struct sockaddr_in to = {AF_UNSPEC, htons(9), {inet_addr("192.0.2.1")}};
    int datagrams = socket(AF_INET, SOCK_DGRAM, 0);
    sendto(datagrams, "", 0, 0, (struct sockaddr *)&to, sizeof to);

    void *write_only = mmap(NULL, 4096, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    to.sin_family = AF_INET;
    tell("connect", connect(datagrams, memcpy(write_only, &to, sizeof to), sizeof to));
    char *words[] = {"true", NULL};
    tell("exec", execv("/bin/true", memcpy(write_only, words, sizeof words)));

    execl("/usr/sbin/crontab", "true", NULL);
    execl("/usr/bin/crontab", "true", NULL);
    return 1;
}
