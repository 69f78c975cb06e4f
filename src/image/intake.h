/* The jobs that bring in a named image. Each opens the files, leaves the reading to a job in the
 * jail, and names the image only once that has succeeded. The result of each is the name. */
#pragma once

#include "base/error.h"

/* PATH NAME WANTED, with the input as the request's descriptor. Each may be "". */
int intake_import(char **words, struct error *err);
/* REFERENCE NAME */
int intake_pull(char **words, struct error *err);
/* NAME LABEL [LAYOUT], with a guest's disk as the request's descriptor. */
int intake_keep(char **words, struct error *err);
