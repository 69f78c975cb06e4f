/* scant-image: makes images. */
#include <string.h>

#include "image/builtin.h"

int main(int argc, char **argv)
{
    struct error err = {.text = "this helper is started by scant, not by hand"};
    if (argc >= 3 && strcmp(argv[1], "builtin") == 0 && builtin_write(argv[2], argv[3], &err) == 0)
        return 0;
    say("%s", err.text);
    return EXIT_REFUSED;
}
