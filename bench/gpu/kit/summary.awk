# Makes the summary's tables from workloads.txt and from the logs' lines of "step|TITLE|PRECISION|SETTING|JSON" and
# "job|MODEL|DEVICE|PRECISION|JSON".
BEGIN { FS = "|" }

function field(json, key) {
  if (!match(json, "\"" key "\": *[-+0-9.e]+")) return ""
  json = substr(json, RSTART, RLENGTH)
  sub(/.*: */, "", json)
  return json + 0
}
function show(format, value) { return value == "" ? "" : sprintf(format, value) }
function ratio(a, b) { return a == "" || b == "" || b == 0 ? "" : a / b }

NR == FNR {
  goal[$1] = $7
  next
}
$1 == "job" {
  jobs = jobs sprintf("| %s | %s | %s | %s | %s |\n", $2, $3, $4, show("%.4f", field($5, "accuracy")),
                      show("%.0f", field($5, "examples_per_second")))
}
$1 == "step" {
  key = $2 "|" $3
  if (!(key in seen)) order[++count] = key
  seen[key] = 1
  result[key, $4] = $5
}

END {
  if (jobs != "") printf "\n| Banking77 | Device | Precision | Accuracy | Examples a second |\n|---|---|---|---|---|\n%s", jobs
  if (count == 0) exit
  print "\n| Workload | In | Ours, ms | Without graphs | PyTorch, compiled | Eager | Ratio | Goal | Our MiB | Of eager's | First step, s |"
  print "|---|---|---|---|---|---|---|---|---|---|---|"
  for (i = 1; i <= count; ++i) {
    key = order[i]
    split(key, name, "|")
    ours = field(result[key, "graphs"], "step_ms")
    compiled = field(result[key, "compiled"], "step_ms")
    eager = field(result[key, "eager"], "step_ms")
    # Without both, PyTorch's fastest setting is not known.
    fastest = compiled == "" || eager == "" ? "" : compiled < eager ? compiled : eager
    peak = field(result[key, "graphs"], "peak_mib")
    printf "| %s | %s | %s | %s | %s | %s | %s | %s | %s | %s | %s |\n", name[1], name[2], show("%.2f", ours),
      show("%.2f", field(result[key, "no-graphs"], "step_ms")), show("%.2f", compiled), show("%.2f", eager),
      show("%.2f", ratio(fastest, ours)), goal[name[1]], peak,
      show("%.2f", ratio(peak, field(result[key, "eager"], "peak_mib"))),
      show("%.2f", field(result[key, "graphs"], "first_step_s"))
  }
}
