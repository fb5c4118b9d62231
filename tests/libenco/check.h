#include <enco.h>
#include <stdio.h>
#include <stdlib.h>

#define CHECK(condition)                                                                      \
  do {                                                                                        \
    if (!(condition)) {                                                                       \
      fprintf(stderr, "%s:%d: %s (%s)\n", __FILE__, __LINE__, #condition, enco_error_message()); \
      exit(1);                                                                                \
    }                                                                                         \
  } while (0)

#define OK(call) CHECK((call) == ENCO_OK)
