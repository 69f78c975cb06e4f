#include "image/label.h"

#include <endian.h>
#include <string.h>
#include <sys/stat.h>

#include "base/fd.h"
#include "base/memory.h"

int label_read(int image, struct label *label, struct error *err)
{
    *label = (struct label){0};
    struct label_header header;
    struct stat status;
    ssize_t got = pread_full(image, &header, sizeof header, 0);
    if (got < 0 || fstat(image, &status) < 0)
        return fail_errno(err, "read the image");
    if (got != sizeof header || memcmp(header.magic, LABEL_MAGIC, sizeof header.magic) != 0)
        return fail(err, "the file is not one of scant's images");
    if (le32toh(header.version) != LABEL_VERSION)
        return fail(err, "the image has format version %u, and this scant reads version %u",
                    le32toh(header.version), LABEL_VERSION);
    size_t size = le32toh(header.json_size);
    if ((uint64_t)status.st_size != le64toh(header.image_size) || size > LABEL_JSON_MAX)
        return fail(err, "the image is damaged: its size has changed");
    AUTO_FREE char *text = malloc(size + 1);
    if (!text)
        return fail_memory(err);
    if (pread_full(image, text, size, (off_t)le64toh(header.json_offset)) != (ssize_t)size ||
        !(label->json = cJSON_ParseWithLength(text, size)))
        return fail(err, "the image is damaged: its label cannot be read");
    memcpy(label->digest.hex, header.digest, sizeof header.digest);
    return 0;
}

void label_strings(const cJSON *object, const char *key, struct strings *out)
{
    const cJSON *array = cJSON_GetObjectItemCaseSensitive(object, key);
    for (const cJSON *item = cJSON_IsArray(array) ? array->child : NULL; item; item = item->next)
        if (cJSON_IsString(item))
            strings_add(out, item->valuestring);
}

void label_free(struct label *label)
{
    cJSON_Delete(take_pointer(&label->json));
}
