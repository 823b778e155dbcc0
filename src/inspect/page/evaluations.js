// The page of `sinew compare` for two evaluations.
const PAIRED = DATA.comparison;
const percent = share => `${(100 * share).toFixed(1)}%`;

function side(episode, name) {
  const [outcome, video] = [episode[name], episode[`${name}_video`]];
  const source = video && `${video.split("/").map(encodeURIComponent).join("/")}#t=0.001`;
  return element("figure", {}, source ? element("video", {src: source, controls: true, muted: true, loop: true, preload: "metadata"}) : null,
    element("figcaption", {className: outcome == "success" ? "good" : "bad"},
      `The ${name}: ${outcome} after ${episode[`${name}_steps`]} steps`, video ? null : " (not filmed)"));
}

const isFilmed = episode => episode.baseline_video || episode.candidate_video;
const pair = episode => element("div", {}, element("h3", {}, `Task ${episode.task}, trial ${episode.trial}: ${episode.prompt}`),
  element("div", {className: "pair"}, side(episode, "baseline"), side(episode, "candidate")));
const FILMED = PAIRED.episodes.filter(isFilmed).slice(0, 50);

MAIN.append(...[heading(DATA.title), element("p", {className: "verdict"}, DATA.verdict),
  figures([["success of the baseline", percent(PAIRED.baseline_success_rate)], ["success of the candidate", percent(PAIRED.candidate_success_rate)],
    ["paired episodes", `${PAIRED.pairs}`], ["only the baseline succeeded", `${PAIRED.only_baseline}`],
    ["only the candidate succeeded", `${PAIRED.only_candidate}`]]),
  table("settings", "Settings that differ", PAIRED.settings),
  FILMED.length ? element("section", {id: "videos"}, element("h2", {}, "Videos of the episodes that differ"), FILMED.map(pair)) : null,
  table("episodes", "All episodes that differ", PAIRED.episodes.map(({baseline_video, candidate_video, ...rest}) => rest))].filter(Boolean));
