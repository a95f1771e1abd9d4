#pragma once

#include <map>
#include <optional>

#include "device/job.h"
#include "ptx/sparse_memory.h"

namespace tpcheck {

// What some blocks of each call of a job did, in one step on the executor.
struct Sample {
  // An access outside a buffer, or why the sample could not be taken, which is `Unsupported`.
  std::optional<Finding> fault;
  // The buffers whose written and defined bytes are what a whole run would leave there.
  std::map<BufferId, std::shared_ptr<ptx::SparseMemory>> results;
};

// The job's buffers may be too large to hold. Smaller contents fill one by repeating along each axis.
Sample sample_job(const Job& job, const StepRequest& request, ptx::Architecture architecture);

}  // namespace tpcheck
