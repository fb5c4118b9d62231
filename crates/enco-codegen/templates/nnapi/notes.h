
/* This library calls NNAPI, which changes three things.
   - net_init and net_init_state compile the subnets, so one of them must come before the first run.
   - net_release frees the subnets. It takes the arena or the state, and must come before either is dropped or
     initialised again. An init that fails has nothing to release.
   - If NNAPI fails, a function returns this plus NNAPI's ResultCode. */
#define NET_ERROR_NNAPI 100
