"""Writes the three dashboards. Run `python -m deploy.grafana.generate` after changing them."""

import json
from pathlib import Path

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.cog.encoder import JSONEncoder

from deploy.grafana import panels as p
from deploy.grafana.panels import of
from streams.core.summary import BIASED

FOLDER = Path(__file__).with_name("dashboards")


def total(name: str, *matchers: str) -> str:
    return f"sum({of(name, *matchers)})"


def rate(name: str) -> str:
    return f"rate({of(name)}[$__rate_interval])"


def each_coin(figure: str, condition: str) -> str:
    """While a shard moves, two workers may report a coin. This gives it one series."""
    return f"max by (job, coin) ({of(f'coin_{figure}')} and on (job, coin) ({condition}))"


def the_coin(figure: str) -> str:
    """The name reaches PromQL only percent-encoded, so none can break out of its quotes."""
    return each_coin(figure, of("coin_info", 'key="${coin:percentencode}"'))


UNOWNED = f"sum(clamp_min(max by (job) ({of('shards')}) - sum by (job) ({of('shards_owned')}), 0))"
NEEDY = f"{of('coin_verdict')} >= {BIASED} or {of('coin_silent')}"


# fmt: off
def fleet() -> dashboard.Dashboard:
    def with_verdict(verdict: str) -> str:
        return total("coins", f'verdict="{verdict}"')

    return p.board("fleet", "Does any coin need attention?", [
        p.alarm("Biased", "Coins whose safe interval is outside their fair band.",
                with_verdict("biased")),
        p.alarm("Dependent", "Coins whose flips depend on earlier ones.",
                with_verdict("dependent")),
        p.alarm("Silent", "Coins that have been quiet for too long.", total("coins_silent")),
        p.number("Coins", "All coins, of any verdict.", total("coins")),
        p.number("Flips a second", "Counted and stored.", f"sum({rate('flips_total')})"),
        p.alarm("Shards unowned", "By the chosen workers. Their coins are missing here.", UNOWNED),
        p.coin_table("Coins that need attention", "Biased, dependent or silent. Click for more.", {
            "Verdict": each_coin("verdict", NEEDY),
            "Mean": each_coin("mean", NEEDY),
            "Safe from": each_coin("safe_low", NEEDY),
            "Safe to": each_coin("safe_high", NEEDY),
            "Flips": each_coin("flips", NEEDY),
            "Changes": each_coin("changes", NEEDY),
            "Quiet for": f"time() - {each_coin('last_flip_timestamp_seconds', NEEDY)}",
        }),
        p.by_verdict("Coins by verdict", "Every coin, whether or not it has series of its own.",
                     f"sum by (verdict) ({of('coins')})"),
        p.bars("Spread of means", "Coins by their mean, to the nearest 0.05.",
               f"sum by (near) ({of('coins_by_mean')})", "{{near}}"),
        p.lines("Means of coins that need attention", "The twenty with the most flips.", {
            "{{coin}}": each_coin("mean", f"topk(20, {each_coin('flips', NEEDY)})"),
        }, unit="none"),
        p.lines("Coins left out", "Beyond --metrics-coins, so in the totals only.", {
            "Left out": total("coins_left_out"),
        }),
    ])


def coin() -> dashboard.Dashboard:
    band = {"Fair from": the_coin("fair_low"), "Fair to": the_coin("fair_high")}
    quiet = f"time() - {the_coin('last_flip_timestamp_seconds')}"
    return p.board("coin", "One coin's verdict and course.", [
        p.verdict("Verdict", "Judged on the current stretch.", the_coin("verdict")),
        p.share("Mean", "Of the posterior, over all flips.", the_coin("mean")),
        p.share("Chance of fair", "That the bias is in the fair band.", the_coin("p_fair")),
        p.number("Flips", "Since its first, or its last reset.", the_coin("flips")),
        p.number("Changes", "Times that its bias was seen to change.", the_coin("changes")),
        p.number("Quiet for", "Time since its latest flip.", quiet, unit="s"),
        p.interval("Posterior", "The mean and credible interval, over all flips.", {
            "Low": the_coin("credible_low"), "High": the_coin("credible_high"),
            "Mean": the_coin("mean"), **band,
        }),
        p.interval("Safe interval", "For the current stretch. It decides the verdict.", {
            "Low": the_coin("safe_low"), "High": the_coin("safe_high"), **band,
        }),
        p.verdict_timeline("Verdict over time", "A gap means that it had no series then.",
                           the_coin("verdict")),
        p.lines("Flips so far", "A fall is a reset.", {"Flips": the_coin("flips")}),
        p.lines("Changes so far", "Each starts a new stretch.", {"Changes": the_coin("changes")}),
    ], p.label_variable("coin", of("coin_info")))


def processor() -> dashboard.Dashboard:
    def each_worker(expression: str) -> dict[str, str]:
        return {"{{instance}}": f"sum by (instance) ({expression})"}

    def commit_time(quantile: float) -> str:
        return f"histogram_quantile({quantile}, sum by (le) ({rate('commit_seconds_bucket')}))"

    def in_range(name: str) -> str:
        return f"round(sum(increase({of(name)}[$__range])))"

    return p.board("processor", "Is the processor keeping up?", [
        p.number("Workers ready", "Those that are able to count.", total("ready")),
        p.alarm("Shards unowned", "By the chosen workers, so choose all.", UNOWNED),
        p.number("Lag", "Records that wait to be counted.", total("lag_records")),
        p.alarm("Rejects", "In the time shown.", in_range("rejects_total")),
        p.alarm("Restarts", "In the time shown.", in_range("restarts_total")),
        p.alarm("Input lost", "Records that expired unread, since each worker's start.",
                total("expired_records_total")),
        p.lines("Flips a second", "Counted and stored.",
                each_worker(rate("flips_total")), stacked=True),
        p.lines("Lag by worker", "Records that wait to be counted.",
                each_worker(of("lag_records")), stacked=True),
        p.lines("Commit time", "To store one checkpoint, over all workers.",
                {"Median": commit_time(0.5), "99th percentile": commit_time(0.99)}, unit="s"),
        p.lines("Events not counted, a second", "Rejects by reason, and duplicates.", {
            "{{reason}}": f"sum by (reason) ({rate('rejects_total')}) > 0",
            "duplicates": f"sum({rate('duplicates_total')})",
        }),
        p.lines("Shards by worker", "They add up to the application's number.",
                each_worker(of("shards_owned")), stacked=True),
        p.lines("Restarts by worker", "By its supervisor, after any doubt about its state.",
                each_worker(f"increase({of('restarts_total')}[$__rate_interval])")),
        p.lines("CPU", "Of one core. A worker near 100% is at its limit.",
                each_worker(rate("process_cpu_seconds_total")), unit="percentunit"),
        p.lines("Memory", "Resident in the working process.",
                each_worker(of("process_resident_memory_bytes")), unit="bytes"),
    ])
# fmt: on


def files() -> dict[Path, str]:
    texts = {}
    for make in (fleet, coin, processor):
        text = json.dumps(make().build(), cls=JSONEncoder, indent=2, sort_keys=True)
        texts[FOLDER / f"{make.__name__}.json"] = f"{text}\n"
    return texts


if __name__ == "__main__":
    for path, text in files().items():
        path.write_text(text)
