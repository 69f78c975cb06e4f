/* Watches what the commands do, and tells the host; see guest_watch.h. All of it runs as root in
 * init's loop, so an unprivileged command can neither stop it nor step out from under it. What it
 * reads of a command's memory and files is untrusted.
 *
 * Only starting a program and sending to an address wait for init. Forks, exits and files are
 * queued by the kernel, and read before each such call, which keeps the events in order. */
#pragma once

#include <sys/types.h>

#include "base/buffer.h"
#include "base/loop.h"
#include "guest_watch.h"

/* watch.c: `body` is that of the GUEST_WATCH frame. */
int watch_start(struct loop *loop, char *body, size_t size, struct error *err);
bool watch_is_on(void);
/* Reads all that the kernel has queued, and sends it. Does nothing unless watching is on. */
void watch_catch_up(void);
/* Queues an event, unless it only repeats the one before. `texts` ends with NULL, or is NULL. */
void watch_note(struct guest_event event, const char *const *texts);
/* The same, for `event.size` bytes of texts that have their NULs. */
void watch_note_packed(struct guest_event event, const char *texts);
void watch_send(void);

/* watch_programs.c: which program each thread is running. */
int programs_open(struct error *err);
void programs_read(void);
/* An exec that is about to be tried. It counts once the kernel says that it worked. Takes `texts`,
 * which like `flags` are those of its event. */
void programs_expect(pid_t thread, struct buffer *texts, uint16_t flags);
uint32_t programs_at(pid_t thread);
pid_t programs_process_of(pid_t thread);

/* watch_calls.c: system calls, through seccomp. */
void calls_open(struct loop *loop);
/* In a command's process, while it is root: submits it and all that it starts to the watch, and
 * writes to `handover` what calls_adopt needs. Reports through errno. */
int calls_submit(int handover);
/* In init. A command that cannot be watched is killed. */
void calls_adopt(pid_t command, int handover);
/* A question has come to the resolver from this UDP port. Does nothing unless watching is on. */
void calls_note_lookup(uint16_t port, const char *name, bool declared);

/* watch_files.c: files, through fanotify. */
int files_open(struct loop *loop, uid_t user, struct error *err);
/* Writes a decoy and watches it, unless a file is there already. */
int files_plant(uint32_t number, uid_t user, char *path, const char *content, struct error *err);
/* Starts on the startup files and the workspace, once the decoys are written. */
int files_guard(uid_t user, struct error *err);
void files_read(void);
