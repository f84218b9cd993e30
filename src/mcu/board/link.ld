/* The emulated boards. FLASH_START and RAM_START come from the command line. What is not the
   board's own is kept together, so that symbols give its size. */

MEMORY {
  VECTORS (r) : ORIGIN = 0, LENGTH = 1K
  FLASH (rx) : ORIGIN = FLASH_START, LENGTH = FLASH_BYTES
  RAM (rw) : ORIGIN = RAM_START, LENGTH = RAM_BYTES
}

ENTRY(board_reset)

SECTIONS {
  .vectors : { KEEP(*(.vectors)) } > VECTORS
  .board_text : { *board_*.o(.text* .rodata*) } > FLASH
  .text : ALIGN(16) {
    board_flash_start = .;
    *(.text* .rodata*)
    board_flash_end = .;
  } > FLASH

  /* Any program that uses newlib has its block around errno, which float layers bring in. */
  .board_data : { *board_*.o(.data* .bss*) *impure.o(.data*) } > RAM
  .guarded (NOLOAD) : ALIGN(16) {
    board_guard_start = .;
    . += 4K;
    board_arena_start = .;
    *(.arena)
    board_arena_end = .;
    . += 4K;
    board_guard_end = .;
  } > RAM
  /* The emulator loads this in place, so nothing copies or clears it at reset. */
  .data : ALIGN(16) {
    board_data_start = .;
    *(.data*)
    board_data_end = .;
    *(.bss* COMMON)
    board_statics_end = .;
  } > RAM
  .stack (NOLOAD) : ALIGN(16) {
    board_stack_start = .;
    . += 64K;
    board_stack_end = .;
  } > RAM

  /DISCARD/ : { *(.ARM.exidx*) }
}
