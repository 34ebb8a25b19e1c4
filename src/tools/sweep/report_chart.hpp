#pragma once

#include "report/markup.hpp"
#include "tools/sweep/report.hpp"

namespace shardwise::sweep {

/// Each case's ratio to the control with its interval, in both phases. Nothing if there is none.
Markup interval_plot(const Report& report);
/// The rules that it needs in the page's style.
Markup interval_plot_style();

}  // namespace shardwise::sweep
