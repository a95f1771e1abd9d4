#pragma once

namespace tpcheck {

// Unwinds a job that was given up. It is no std::exception, so that nothing reports it as a finding.
struct Interrupted {};

// Throws it if this thread works for such a job. `parallel_for` does so too; other long loops call this.
void end_if_interrupted();

}  // namespace tpcheck
