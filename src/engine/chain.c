/* The chain of saved states that a guest rests on, and adding to it. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/memory.h"
#include "engine/internal.h"
#include "protocol/saved.h"

#define ALL_SEALS (F_SEAL_WRITE | F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL)

struct saved_link *saved_link_add(struct saved_link *below, int state, int disk, struct error *err)
{
    struct saved_link *link = state >= 0 ? malloc(sizeof *link) : NULL;
    if (link) {
        *link = (struct saved_link){saved_link_hold(below), 1, below ? below->depth + 1 : 1, state,
                                    disk};
        return link;
    }
    error_set_errno(err, "hold a saved guest");
    close_fd(&state);
    close_fd(&disk);
    return NULL;
}

struct saved_link *saved_link_hold(struct saved_link *link)
{
    if (link)
        link->holds++;
    return link;
}

void saved_link_release(struct saved_link **held)
{
    for (struct saved_link *link = take_pointer(held), *below; link && --link->holds == 0;
         link = below) {
        below = link->below;
        close_fd(&link->state);
        close_fd(&link->disk);
        free(link);
    }
}

int chain_send(int control, const struct saved_link *link, struct error *err)
{
    if (!link || chain_send(control, link->below, err) < 0)
        return link ? -1 : 0;
    struct message_fds files = {{link->state, link->disk}, link->disk < 0 ? 1 : 2};
    return vmm_ask(control, 0, &files) < 0 ? fail_errno(err, "configure the VMM") : 0;
}

ino_t chain_inode_of(int file)
{
    struct stat status;
    return fstat(file, &status) == 0 && S_ISREG(status.st_mode) && status.st_nlink == 0
               ? status.st_ino
               : 0;
}

/* A guest that has booted on a chain shares no memory with it. */
int guest_save(struct guest *guest, int folder, bool whole, struct error *err)
{
    bool has_memory = guest->engine->ops->has_templates;
    whole = whole || (guest->chain && (guest->chain->depth == SAVED_CHAIN_MAX ||
                                       (has_memory && guest->start == GUEST_BOOTS)));
    AUTO_CLOSE int state = memfd_create("scant-snapshot", MFD_CLOEXEC | MFD_ALLOW_SEALING);
    if (state < 0)
        return fail_errno(err, "make a file for the guest's state");
    AUTO_CLOSE int layer = vmm_open_layer(folder, err);
    AUTO_CLOSE int pagemap = layer >= 0 && has_memory ? vmm_open_pagemap(guest->vmm, err) : -1;
    if (layer < 0 || (has_memory && pagemap < 0))
        return -1;
    if (vmm_ask(guest->members[0].control.fd, whole ? VMM_SAVE_WHOLE : VMM_SAVE,
                &(struct message_fds){{state, layer, pagemap}, has_memory ? 3 : 2}) < 0)
        return fail_errno(err, "ask the VMM for the guest's state");
    guest->save.state = take_fd(&state);
    guest->save.next_layer = chain_inode_of(layer);
    guest->save.whole = whole;
    return 0;
}

struct saved_link *saved_link_freeze(struct saved_link *below, int state, int disk,
                                     struct error *err)
{
    char path[32];
    snprintf(path, sizeof path, "/proc/self/fd/%d", disk);
    int frozen = fcntl(state, F_ADD_SEALS, ALL_SEALS) < 0 ? -1 : open(path, O_RDONLY | O_CLOEXEC);
    return saved_link_add(below, frozen < 0 ? -1 : fcntl(state, F_DUPFD_CLOEXEC, 0), frozen, err);
}

/* The disk comes back from the VMM, so that nothing else holds it unless there is a snapshot. */
void chain_hear(struct guest *guest, const struct vmm_event *event, struct message_fds *fds)
{
    AUTO_CLOSE int state = take_fd(&guest->save.state);
    struct error err;
    error_set(&guest->save.problem, "%s",
              event->text[0] || event->type == VMM_SAVED ? event->text : "the VMM refused");
    if (event->type != VMM_SAVED)
        return;
    if (fds->count != 1 || chain_inode_of(fds->fds[0]) != guest->layer) {
        guest_stop(guest, TRIGGER_DEVICE, "the VMM gave a snapshot that cannot be");
        return;
    }
    struct saved_link *link =
        saved_link_freeze(guest->save.whole ? NULL : guest->chain, state, fds->fds[0], &err);
    if (!link)
        guest_stop(guest, TRIGGER_FAILURE, err.text);
    saved_link_release(&guest->chain);
    guest->chain = link;
    guest->layer = guest->save.next_layer;
    guest->start = GUEST_RESUMES;
}

bool guest_is_saving(const struct guest *guest)
{
    return guest->save.state >= 0;
}

struct saved_link *guest_saved(const struct guest *guest, struct error *err)
{
    *err = guest->save.problem;
    return err->text[0] ? NULL : guest->chain;
}

void guest_unpin(struct guest *guest)
{
    int disk = guest->chain ? guest->chain->disk : -1;
    vmm_ask(guest->members[0].control.fd, VMM_UNPIN, &(struct message_fds){{disk}, disk >= 0});
}
