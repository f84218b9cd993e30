/* All that the emulated board needs beyond newlib's start-up code: a first stack, and where to
 * start. */

extern void _start(void);

__attribute__((section(".vectors"), used)) static void (*const vectors[])(void) = {
    (void (*)(void))0x20400000, _start};
