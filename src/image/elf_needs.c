#include "image/elf_needs.h"

#include <elf.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>

#include "base/fd.h"
#include "base/memory.h"
#include "base/text.h"

#define SEGMENTS_MAX 128
#define DYNAMIC_ENTRIES_MAX 1024

struct elf {
    int fd;
    const char *path;
    Elf64_Phdr segments[SEGMENTS_MAX];
    size_t segment_count;
};

void elf_free(struct elf_needs *needs)
{
    free(take_pointer(&needs->interpreter));
    strings_free(&needs->libraries);
    strings_free(&needs->folders);
}

static bool read_text(const struct elf *elf, uint64_t offset, char text[PATH_MAX])
{
    ssize_t got = pread_full(elf->fd, text, PATH_MAX, (off_t)offset);
    return got > 0 && text[0] && memchr(text, '\0', (size_t)got);
}

static uint64_t offset_of_address(const struct elf *elf, uint64_t address)
{
    for (size_t i = 0; i < elf->segment_count; i++) {
        const Elf64_Phdr *segment = &elf->segments[i];
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
            return segment->p_offset + (address - segment->p_vaddr);
    }
    return 0;
}

/* A relative folder would be looked up in the workspace, so it is left out. */
static void add_folders(const struct elf *elf, char *list, struct strings *folders)
{
    static const char *const origins[] = {"$ORIGIN", "${ORIGIN}"};
    int origin_length = (int)(strrchr(elf->path, '/') - elf->path);
    for (const char *folder; (folder = strsep(&list, ":"));) {
        if (*folder == '/')
            strings_add(folders, folder);
        for (size_t i = 0; i < ARRAY_SIZE(origins); i++)
            if (text_starts_with(folder, origins[i]))
                strings_printf(folders, "%.*s%s", origin_length, elf->path,
                               folder + strlen(origins[i]));
    }
}

static void read_dynamic(const struct elf *elf, const Elf64_Phdr *segment, struct elf_needs *needs)
{
    Elf64_Dyn entries[DYNAMIC_ENTRIES_MAX];
    ssize_t got = pread_full(elf->fd, entries, min_u64(segment->p_filesz, sizeof entries),
                             (off_t)segment->p_offset);
    size_t count = 0;
    uint64_t strings = 0;
    for (; (ssize_t)((count + 1) * sizeof *entries) <= got && entries[count].d_tag; count++)
        if (entries[count].d_tag == DT_STRTAB)
            strings = offset_of_address(elf, entries[count].d_un.d_ptr);
    for (size_t i = 0; strings && i < count; i++) {
        char text[PATH_MAX];
        Elf64_Sxword tag = entries[i].d_tag;
        if ((tag != DT_NEEDED && tag != DT_RPATH && tag != DT_RUNPATH) ||
            !read_text(elf, strings + entries[i].d_un.d_val, text))
            continue;
        if (tag == DT_NEEDED)
            strings_add(&needs->libraries, text);
        else
            add_folders(elf, text, &needs->folders);
    }
}

bool elf_read(const char *path, struct elf_needs *needs)
{
    *needs = (struct elf_needs){0};
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    Elf64_Ehdr header;
    if (fd < 0 || pread_full(fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        header.e_machine != SCANT_ELF_MACHINE ||
        (header.e_type != ET_EXEC && header.e_type != ET_DYN) ||
        header.e_phentsize != sizeof(Elf64_Phdr) || header.e_phnum > SEGMENTS_MAX)
        return false;
    struct elf elf = {.fd = fd, .path = path, .segment_count = header.e_phnum};
    size_t size = elf.segment_count * sizeof *elf.segments;
    if (pread_full(fd, elf.segments, size, (off_t)header.e_phoff) != (ssize_t)size)
        return false;
    for (size_t i = 0; i < elf.segment_count; i++) {
        char text[PATH_MAX];
        const Elf64_Phdr *segment = &elf.segments[i];
        if (segment->p_type == PT_INTERP && !needs->interpreter &&
            read_text(&elf, segment->p_offset, text))
            needs->interpreter = strdup(text);
        if (segment->p_type == PT_DYNAMIC)
            read_dynamic(&elf, segment, needs);
    }
    return true;
}
