/* The tables of Intel's MultiProcessor Specification 1.4. */
#include <string.h>

#include "kvm/x86_64/layout.h"

#define REVISION 4
#define ISA_LINES 16
#define SET_NAME(field, text) memcpy(field, text, sizeof(field)) /* with no NUL */

enum {
    ENTRY_CPU,
    ENTRY_BUS,
    ENTRY_IOAPIC,
    ENTRY_LINE,
    ENTRY_LOCAL_LINE
};
enum {
    LINE_ORDINARY = 0,
    LINE_NMI = 1,
    LINE_EXTERNAL = 3
};
enum {
    ENABLED = 1,
    BOOTS = 2,
    EVERY_CPU = 0xff
};

struct floating_pointer {
    char signature[4];
    uint32_t table_at;
    uint8_t paragraphs, revision, checksum, features[5];
};

struct table_header {
    char signature[4];
    uint16_t size;
    uint8_t revision, checksum;
    char maker[8], product[12];
    uint32_t maker_table_at;
    uint16_t maker_table_size, entry_count;
    uint32_t lapic_at, extended;
};

struct table {
    struct floating_pointer pointer;
    struct table_header header;
    uint8_t entries[20 * VM_CPUS_MAX + 8 * (ISA_LINES + 4)];
};

static void add_entry(struct table *table, const uint8_t *entry, size_t size)
{
    memcpy(table->entries + table->header.size - sizeof table->header, entry, size);
    table->header.size += size;
    table->header.entry_count++;
}

static uint8_t balance(const struct table *table, size_t start, size_t size)
{
    uint8_t sum = 0;
    for (size_t i = 0; i < size; i++)
        sum -= ((const uint8_t *)table)[start + i];
    return sum;
}

void mp_table_write(const struct vm *vm)
{
    struct table table = {
        .pointer = {.table_at = MP_TABLE_AT + offsetof(struct table, header), 1, REVISION},
        .header = {.size = sizeof table.header, REVISION, .lapic_at = LAPIC_AT},
    };
    SET_NAME(table.pointer.signature, "_MP_");
    SET_NAME(table.header.signature, "PCMP");
    SET_NAME(table.header.maker, "scant   ");
    SET_NAME(table.header.product, "microVM     ");
    uint8_t ioapic = (uint8_t)vm->setup.cpu_count;
    for (uint8_t id = 0; id < ioapic; id++)
        add_entry(&table, (uint8_t[20]){ENTRY_CPU, id, 0x14, id ? ENABLED : ENABLED | BOOTS}, 20);
    add_entry(&table, (uint8_t[8]){ENTRY_BUS, 0, 'I', 'S', 'A', ' ', ' ', ' '}, 8);
    add_entry(&table,
              (uint8_t[8]){ENTRY_IOAPIC, ioapic, 0x11, ENABLED, 0, 0, (IOAPIC_AT >> 16) & 0xff,
                           IOAPIC_AT >> 24},
              8);
    /* The kernel programs each line that is listed, so only those in use are. */
    for (unsigned i = 0; i < vm->setup.device_count; i++) {
        uint8_t line = (uint8_t)(arch_first_line + i);
        add_entry(&table, (uint8_t[8]){ENTRY_LINE, LINE_ORDINARY, 0, 0, 0, line, ioapic, line}, 8);
    }
    add_entry(&table, (uint8_t[8]){ENTRY_LOCAL_LINE, LINE_EXTERNAL, 0, 0, 0, 0, 0, 0}, 8);
    add_entry(&table, (uint8_t[8]){ENTRY_LOCAL_LINE, LINE_NMI, 0, 0, 0, 0, EVERY_CPU, 1}, 8);
    table.pointer.checksum = balance(&table, 0, sizeof table.pointer);
    table.header.checksum = balance(&table, offsetof(struct table, header), table.header.size);
    memcpy(vm->ram + MP_TABLE_AT, &table, sizeof table);
}
