// The pages of `sinew analyze` and `sinew compare`.
const PART_COLOURS = ["#1a8f4a", "#d43d3d", "#0ea5a4", "#67c9c8", "#8b5cf6", "#e09112", "#3b82f6", "#9ca3af"];
const field = (report, key) => cellText(key, report[key]);

function advice(title, all) {
  if (!all.length) return null;
  const tableOf = rule => ({"slow-rank": "ranks", "slow-link": "links", fragmentation: "timeline"})[rule] ?? "stages";
  const show = one => (one.example_start_us == null ? document.getElementById(tableOf(one.rule))?.scrollIntoView() :
    timeline.showExample(1e3 * one.example_start_us, 1e3 * one.example_duration_us));
  const line = one => element("div", {className: "advice"}, element("b", {}, field(one, "saving_us")),
    element("span", {}, element("b", {}, `${one.rule}: `), one.evidence, " ", element("button", {onclick: () => show(one)}, "Show")),
    element("span", {}, one.remedy));
  return element("section", {}, element("h2", {}, title), all.map(line));
}

function partsOfStep(rank) {
  const parts = rank.step_parts.map((part, i) => ({...part, colour: PART_COLOURS[i]})).filter(part => part.share);
  const bar = part => element("div", {style: `flex: ${part.share}; background: ${part.colour}`, title: part.part});
  return element("section", {}, element("h2", {}, "Step time breakdown, for a mean step"), element("div", {className: "stack"}, parts.map(bar)),
    legend(parts.map(part => [`${part.part} ${field(part, "mean_us")}`, part.colour])));
}

/** The page is about the first of the ranks, and its timeline also shows the others. */
function rankView(ranks, pictures, count) {
  const [rank] = ranks;
  window.timeline = new Timelines(pictures, ranks.map(one => one.name));
  const labels = {step_us: "per step", computing_us: "computing, in total", communication_not_overlapped_us: "communication not overlapped, in total",
    overlapped_us: "communication overlapped, in total", free_us: "idle, in total", flops_per_second: "FLOP/s",
    peak_allocated_bytes: "peak allocated", peak_reserved_bytes: "peak reserved"};
  const tables = {operators: "Operators", shapes: "Operators by shape", cores: "Cores", phases: "Phases",
    host_operators: "Host operators and modules", collectives: "Collectives", links: "Links"};
  const missing = rank.job_ranks > count ? [`This profile holds only ${count} of the job's ${rank.job_ranks} or more ranks.`] : [];
  return element("div", {}, warnings([...missing, ...rank.warnings]),
    figures(Object.entries(labels).map(([key, label]) => [label, rank[key] && field(rank, key)])),
    table("stages", "Stages of a call, against the least time that the hardware allows", rank.stages), partsOfStep(rank),
    advice("Advice, with the estimated time saved over all steps", rank.advice), timeline.element, table("steps", "Steps", rank.steps),
    Object.entries(tables).map(([key, title]) => table(key, `${title}, over all steps`, rank[key])));
}

function analysisView(analysis, pictures) {
  const {ranks} = analysis;
  if (!ranks) return rankView([analysis], pictures, 1);
  const shown = element("div");
  const options = chosen => ranks.map((rank, i) => element("option", {selected: i == chosen}, rank.name));
  const slow = Math.max(0, ranks.findIndex(rank => rank.name == analysis.slow_rank));
  const choice = element("select", {id: "rank", onchange: show}, options(slow));
  const beside = element("select", {id: "beside", onchange: show}, options(slow ? 0 : 1),
    element("option", {}, "no other rank"), ranks.length > 2 && ranks.length <= 8 ? element("option", {}, "all other ranks") : null);
  function show() {
    const others = beside.selectedIndex > ranks.length ? ranks.keys() : beside.selectedIndex < ranks.length ? [beside.selectedIndex] : [];
    const places = [...new Set([choice.selectedIndex, ...others])];
    shown.replaceChildren(rankView(places.map(i => ranks[i]), places.map(i => pictures[i]), ranks.length));
  }
  show();
  const keys = ["name", "rank", "step_us", "computing_us", "communication_not_overlapped_us", "overlapped_us", "free_us"];
  const rows = ranks.map(rank => Object.fromEntries(keys.map(key => [key, rank[key]])));
  return element("div", {},
    table("ranks", "Ranks, with the mean step and then the totals over all steps", rows, row => (row.name == analysis.slow_rank ? "bad" : "")),
    advice("Advice across ranks", analysis.advice), element("h2", {}, choice, " with the timeline of ", beside), shown);
}

/** Draws the largest changes as bars to the left and the right of zero. They add up to the change of a step. */
function changeChart(comparison) {
  const MAX_BARS = 12;
  const all = ["operators", "kernels", "host_operators"].map(key => comparison[key]).find(rows => rows.length) ?? [];
  const rest = all.slice(MAX_BARS).reduce((sum, row) => sum + row.loss_us, 0);
  const bars = [...all.slice(0, MAX_BARS), {name: "(all other operators)", loss_us: rest},
    {name: "(unattributed: kernels with no operator, idle time, overlap)", loss_us: comparison.unattributed_us}].filter(row => row.loss_us);
  const largest = Math.max(...bars.map(row => Math.abs(row.loss_us)));
  const line = ({name, loss_us: change}) => {
    const width = 50 * Math.abs(change) / largest;
    const style = `width: ${width}%; margin-left: ${change < 0 ? 50 - width : 50}%; background: var(--${change < 0 ? "good" : "bad"})`;
    return [element("span", {title: name}, name), element("div", {}, element("i", {style})),
      element("b", {}, `${change > 0 ? "+" : ""}${asTime(1e3 * change)}`)];
  };
  return bars.length ? element("section", {id: "changes"}, element("h2", {}, "What changed in a step"),
    element("div", {className: "bars"}, bars.flatMap(line))) : null;
}

function comparisonView(comparison) {
  const tables = {step_parts: "Step time breakdown", phases: "Phases", operators: "Device time by operator", kernels: "Kernels",
    host_operators: "Host time by operator", memory: "Memory", allocations: "Memory allocated per step"};
  const classOf = row => (row.ratio == null || row.ratio > 1.05 ? "bad" : row.ratio < 0.95 ? "good" : "");
  return element("div", {}, element("h2", {}, "Comparison with the baseline"), warnings(comparison.warnings),
    figures([["per step in the baseline", field(comparison, "baseline_step_us")],
      ["per step in this profile", field(comparison, "profile_step_us")], ["the baseline's step time", field(comparison, "ratio")]]),
    changeChart(comparison), element("p", {className: "hint"}, "Every time is a mean for one step, and the largest change comes first."),
    Object.entries(tables).map(([key, title]) => table(`compared-${key}`, title, comparison[key], classOf)));
}

MAIN.append(heading(DATA.title));
if (DATA.analysis) MAIN.append(analysisView(DATA.analysis, DATA.pictures));
const COMPARISON = DATA.comparison ?? DATA.analysis.comparison;
if (COMPARISON) MAIN.append(comparisonView(COMPARISON));
