#pragma once

#include <halfstep/train/memory_plan.hpp>

#include <functional>
#include <iomanip>

#include "precisions.hpp"
#include "report.hpp"

namespace examples {

/// For --plan: says what each precision needs, and returns the same as JSON.
inline Json report_plans(const char* device, const std::string& chosen,
                         const std::function<hs::MemoryPlan(const std::string& precision)>& plan_for) {
  using hs::detail::in_mib;
  Json line{{"device", device}, {"precision", chosen}, {"planned_mib", 0}, {"limit_mib", 0}};
  std::ostringstream header, rows;
  std::string refusal;
  for (const std::string& precision : precision_names) {
    if (precision == "tf32" && chosen != "tf32") continue;  // It needs what fp32 does.
    const hs::MemoryPlan plan = plan_for(precision);
    const Json columns{{"weights", in_mib(plan.weights)},
                       {"gradients", in_mib(plan.gradients)},
                       {"optimizer_state", in_mib(plan.optimizer_state)},
                       {"activations", in_mib(plan.activations)},
                       {"workspace", in_mib(plan.workspace)},
                       {"allowance", in_mib(plan.allowance)},
                       {"total", in_mib(plan.total())},
                       {"micro_batch", plan.micro_batch},
                       {"recompute", plan.recompute},
                       {"fits", plan.fits()}};
    header.str("");
    rows << '\n' << std::left << std::setw(9) << precision << std::right;
    for (const auto& [name, value] : columns.items()) {
      const int width = std::max(static_cast<int>(name.size()), 6) + 2;
      header << std::setw(width) << name;
      rows << std::setw(width) << (value.is_boolean() ? value == true ? "yes" : "no" : value.dump());
    }
    if (precision == chosen) {
      line["planned_mib"] = columns["total"], line["limit_mib"] = plan.limit >> 20;
      refusal = plan.refusal;
    }
    line["plans"][precision] = columns;
  }
  say("MiB      " + header.str() + rows.str());
  say(refusal.empty() ? "The limit is " + line["limit_mib"].dump() + " MiB." : "In " + chosen + ", " + refusal);
  return line;
}

}  // namespace examples
