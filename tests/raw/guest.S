/* A guest that takes the kernel's place, and does to the machine whatever its script says. The VMM
 * enters it by PVH: 32 bits, no paging, and ebx at the start information. The script takes the
 * initramfs's place. Each step is three words: what to do, an address, and a number. The writer of
 * scripts is tests/e2e/raw_guest.py. */
#define MODULES_AT 16 /* in the start information */
#define NOTE_PVH_ENTRY 18
#define SERIAL_DATA 0x3f8

    .section .note.entry, "a", @note
    .balign 4
    .long 4, 4, NOTE_PVH_ENTRY
    .asciz "Xen"
    .long _start

    .text
    .code32
    .globl _start
_start:
    cld
    mov MODULES_AT(%ebx), %esi
    mov (%esi), %esi
next:
    mov (%esi), %eax
    mov 4(%esi), %edi
    mov 8(%esi), %ecx
    add $12, %esi
    jmp *steps(, %eax, 4)

steps:
    .long store, copy, await, show, halt, reset

/* One access of 32 bits, as a register needs. */
store:
    mov %ecx, (%edi)
    jmp next

/* That many bytes follow in the script. */
copy:
    rep movsb
    jmp next

/* Until the 16 bits at the address reach the number. */
await:
    pause
    cmp %cx, (%edi)
    jb await
    jmp next

/* That many bytes, as a line of the kernel's log, with a letter from a to p for each half. */
show:
    mov $SERIAL_DATA, %dx
    mov $'=', %al
    out %al, %dx
1:  mov (%edi), %bl
    mov %bl, %al
    shr $4, %al
    add $'a', %al
    out %al, %dx
    mov %bl, %al
    and $15, %al
    add $'a', %al
    out %al, %dx
    inc %edi
    loop 1b
    mov $'\n', %al
    out %al, %dx
    jmp next

halt:
    hlt
    jmp halt

/* With no handlers, this ends in a triple fault. */
reset:
    lidt no_handlers
    ud2
no_handlers:
    .quad 0

    .section .note.GNU-stack, "", @progbits
