/* Measures a model's self-test. */
#ifndef METER_H
#define METER_H

typedef int self_test(void *arena, void *const outputs[]);

/* Runs it, prints the instructions and the stack that it took, and returns whether it passed. */
int passes(const char *name, self_test *test, void *arena, void *output);

/* The handler of SysTick. */
void count_wrap(void);

#endif
