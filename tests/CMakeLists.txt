add_executable(job job/job.cpp)
runslot_link_statically(job)
