#include "core/model/grant.h"

namespace runslot {

RUNSLOT_JSON_DEFINE(Grant, run, wanted, asked_milli, given, allowed, given_is_request, whole_cores,
                    cap, observed, in_window, gpus, family, granted_milli, own, cpus, throttled,
                    overflow, promoted, shared_since, shared);

}  // namespace runslot
