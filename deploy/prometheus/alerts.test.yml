# promtool test rules deploy/prometheus/alerts.test.yml
# Series have a sample a minute. Each check lists everything that one alert is firing for.
rule_files: [alerts.yml]

tests:
  - name: verdicts and silence are reported once for each coin, through a shard's move
    interval: 1m
    input_series:
      - {series: 'flipstream_coin_verdict{job="j",instance="a",coin="bent"}', values: 0x4 2x5 stale}
      - {series: 'flipstream_coin_verdict{job="j",instance="b",coin="bent"}', values: _x10 2x10}
      - {series: 'flipstream_coin_verdict{job="j",instance="a",coin="sticky"}', values: 1x4 3x15}
      - {series: 'flipstream_coin_verdict{job="j",instance="a",coin="fine"}', values: 1x20}
      - {series: 'flipstream_coin_silent{job="j",instance="a",coin="mute"}', values: _x5 1x7 stale}
    promql_expr_test:
      - {eval_time: 4m, expr: &biased 'count by (coin) (ALERTS{alertstate="firing",alertname="CoinBiased"})'}
      - {eval_time: 10m, expr: *biased, exp_samples: [{labels: '{coin="bent"}', value: 1}]}
      - {eval_time: 11m, expr: *biased, exp_samples: [{labels: '{coin="bent"}', value: 1}]}
      - {eval_time: 4m, expr: &dependent 'count by (coin) (ALERTS{alertstate="firing",alertname="CoinDependent"})'}
      - {eval_time: 10m, expr: *dependent, exp_samples: [{labels: '{coin="sticky"}', value: 1}]}
      - {eval_time: 10m, expr: &silent 'count by (coin) (ALERTS{alertstate="firing",alertname="CoinSilent"})', exp_samples: [{labels: '{coin="mute"}', value: 1}]}
      - {eval_time: 15m, expr: *silent}

  - name: a name is quoted in the summary
    interval: 1m
    input_series:
      - {series: 'flipstream_coin_verdict{job="j",coin="a\"\n{{ 1 }}"}', values: 2x5}
    alert_rule_test:
      - alertname: CoinBiased
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: j, coin: "a\"\n{{ 1 }}", severity: warning}
            exp_annotations:
              summary: Coin "a\"\n{{ 1 }}" is biased.
              action: Inspect its device. After a repair, start it afresh with `flipstream reset`.

  - name: a change is news for a while, but an old one is not, even when its shard moves
    interval: 1m
    input_series:
      - {series: 'flipstream_shards_owned{job="j",instance="a"}', values: 6x60}
      - {series: 'flipstream_coin_changes{job="j",instance="a",coin="shown"}', values: 0x29 1x30}
      - {series: 'flipstream_coin_changes{job="j",instance="a",coin="was-left-out"}', values: _x30 1x30}
      - {series: 'flipstream_coin_changes{job="j",instance="a",coin="reset"}', values: 2x29 0x30}
      - {series: 'flipstream_coin_changes{job="j",instance="a",coin="moved"}', values: 4x29 stale}
      - {series: 'flipstream_coin_changes{job="j",instance="b",coin="moved"}', values: _x31 4x29}
    promql_expr_test:
      - {eval_time: 5m, expr: &changed 'count by (coin) (ALERTS{alertstate="firing",alertname="CoinChanged"})'}
      - eval_time: 35m
        expr: *changed
        exp_samples: [{labels: '{coin="shown"}', value: 1}, {labels: '{coin="was-left-out"}', value: 1}]
      - {eval_time: 50m, expr: *changed}

  - name: rejects and lost input are found, even from before a worker's first scrape
    interval: 1m
    input_series:
      - {series: 'flipstream_rejects_total{job="j",instance="a",reason="no_coin"}', values: 0x9 3x90}
      - {series: 'flipstream_rejects_total{job="j",instance="a",reason="empty"}', values: 0x99}
      - {series: 'flipstream_rejects_total{job="j",instance="b",reason="bad_seq"}', values: _x10 3x90}
      - {series: 'flipstream_expired_records_total{job="later",instance="a"}', values: 0x9 50x90}
      - {series: 'flipstream_expired_records_total{job="at-start",instance="b"}', values: _x10 50x90}
    promql_expr_test:
      - {eval_time: 5m, expr: &rejects 'count by (reason) (ALERTS{alertstate="firing",alertname="FlipstreamRejects"})'}
      - eval_time: 12m
        expr: *rejects
        exp_samples: [{labels: '{reason="no_coin"}', value: 1}, {labels: '{reason="bad_seq"}', value: 1}]
      - {eval_time: 25m, expr: *rejects}
      - {eval_time: 5m, expr: &lost 'count by (job) (ALERTS{alertstate="firing",alertname="FlipstreamInputLost"})'}
      - eval_time: 12m
        expr: *lost
        exp_samples: [{labels: '{job="later"}', value: 1}, {labels: '{job="at-start"}', value: 1}]
      - {eval_time: 80m, expr: *lost}

  - name: lag alarms when it grows or when nothing is stored, and not when it is steady or falls
    interval: 1m
    input_series:
      - {series: 'flipstream_lag_records{job="growing"}', values: 0+5000x30}
      - {series: 'flipstream_lag_records{job="steady"}', values: 50000x30}
      - {series: 'flipstream_lag_records{job="falling"}', values: 900000-5000x30}
      - {series: 'flipstream_lag_records{job="stuck"}', values: 7x30}
      - {series: 'flipstream_lag_records{job="idle"}', values: 0x30}
      - {series: 'flipstream_commit_seconds_count{job="steady"}', values: 0+240x30}
      - {series: 'flipstream_commit_seconds_count{job="stuck"}', values: 0+240x10 2400x19}
      - {series: 'flipstream_commit_seconds_count{job="idle"}', values: 5x30}
    promql_expr_test:
      - {eval_time: 10m, expr: &lag 'count by (job) (ALERTS{alertstate="firing",alertname="FlipstreamLagGrowing"})'}
      - {eval_time: 25m, expr: *lag, exp_samples: [{labels: '{job="growing"}', value: 1}]}
      - {eval_time: 10m, expr: &stuck 'count by (job) (ALERTS{alertstate="firing",alertname="FlipstreamNotCommitting"})'}
      - {eval_time: 25m, expr: *stuck, exp_samples: [{labels: '{job="stuck"}', value: 1}]}

  - name: workers that are down, missing, not ready or restarting
    interval: 1m
    input_series:
      - {series: 'up{job="flipstream",instance="down"}', values: 1x9 0x10 stale}
      - {series: 'up{job="flipstream",instance="blip"}', values: 1x3 0 1x15 stale}
      - {series: 'up{job="other",instance="not-ours"}', values: 0x30}
      - {series: 'flipstream_ready{job="j",instance="waiting"}', values: 1x4 0x20}
      - {series: 'flipstream_ready{job="j",instance="rebalanced"}', values: 1x12 0 0 1x10}
      - {series: 'flipstream_restarts_total{job="j",instance="doubting"}', values: 0x9 1+1x10}
      - {series: 'flipstream_restarts_total{job="j",instance="once"}', values: 0x9 1x10}
      - {series: 'flipstream_process_start_time_seconds{job="j",instance="killed"}', values: 0x9 600+60x10}
    promql_expr_test:
      - {eval_time: 5m, expr: &down 'count by (instance) (ALERTS{alertstate="firing",alertname="FlipstreamWorkerDown"})'}
      - {eval_time: 15m, expr: *down, exp_samples: [{labels: '{instance="down"}', value: 1}]}
      - {eval_time: 30m, expr: *down, exp_samples: [{labels: '{}', value: 1}]}
      - {eval_time: 7m, expr: &unready 'count by (instance) (ALERTS{alertstate="firing",alertname="FlipstreamWorkerNotReady"})'}
      - {eval_time: 14m, expr: *unready, exp_samples: [{labels: '{instance="waiting"}', value: 1}]}
      - {eval_time: 10m, expr: &restarting 'count by (instance) (ALERTS{alertstate="firing",alertname="FlipstreamWorkerRestarting"})'}
      - eval_time: 15m
        expr: *restarting
        exp_samples: [{labels: '{instance="doubting"}', value: 1}, {labels: '{instance="killed"}', value: 1}]

  - name: a shard without an owner, but not one that is on its way to another
    interval: 1m
    input_series:
      - {series: 'flipstream_shards{job="j",instance="a"}', values: 12x29 stale}
      - {series: 'flipstream_shards_owned{job="j",instance="a"}', values: 6x5 12x9 9x8 12x4 stale}
      - {series: 'flipstream_shards_owned{job="j",instance="b"}', values: 6x3 stale}
    promql_expr_test:
      - {eval_time: 5m, expr: &unowned 'count by (job) (ALERTS{alertstate="firing",alertname="FlipstreamShardUnowned"})'}
      - {eval_time: 22m, expr: *unowned, exp_samples: [{labels: '{job="j"}', value: 1}]}
      - {eval_time: 28m, expr: *unowned}
      - {eval_time: 40m, expr: *unowned, exp_samples: [{labels: '{job="j"}', value: 1}]}
