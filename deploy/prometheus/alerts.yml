# Coins are grouped by job and never by instance, so an alert survives its shard's move.
groups:
  - name: flipstream-coins
    rules:
      - alert: CoinBiased
        expr: max by (job, coin) (flipstream_coin_verdict) == 2
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Coin {{ printf "%q" $labels.coin }} is biased.
          action: Inspect its device. After a repair, start it afresh with `flipstream reset`.

      - alert: CoinDependent
        expr: max by (job, coin) (flipstream_coin_verdict) == 3
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The flips of coin {{ printf "%q" $labels.coin }} depend on earlier ones.
          action: Look for a stuck or bouncing sensor, or a sender that repeats itself.

      # The second part finds a coin that had no series until its change won it a place in the cap.
      - alert: CoinChanged
        expr: |
          max by (job, coin) (flipstream_coin_changes)
            > min by (job, coin) (min_over_time(flipstream_coin_changes[15m]))
          or (
            max by (job, coin) (flipstream_coin_changes) > 0
            unless on (job, coin) last_over_time(flipstream_coin_changes[1h] offset 15m)
            and on (job) flipstream_shards_owned offset 15m > 0
          )
        labels: {severity: info}
        annotations:
          summary: The bias of coin {{ printf "%q" $labels.coin }} changed in the last 15 minutes.
          action: Ask what happened to its device. Its verdict now rests on the flips since.

      - alert: CoinSilent
        expr: max by (job, coin) (flipstream_coin_silent) == 1
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Coin {{ printf "%q" $labels.coin }} has stopped sending flips.
          action: Check its power and network. If it is gone for good, use `flipstream retire`.

  # `increase` misses what a worker counted before its first scrape. Each `unless` finds that.
  - name: flipstream-processor
    rules:
      - alert: FlipstreamRejects
        expr: |
          sum by (job, reason) (
            increase(flipstream_rejects_total[10m]) > 0
            or (flipstream_rejects_total > 0 unless last_over_time(flipstream_rejects_total[1h] offset 10m))
          )
        labels: {severity: warning}
        annotations:
          summary: Events are being rejected as {{ $labels.reason }}.
          action: See `flipstream rejects`, mend the sender or the mapping, then `flipstream rejects replay`.

      - alert: FlipstreamInputLost
        expr: |
          sum by (job) (
            increase(flipstream_expired_records_total[1h]) > 0
            or (flipstream_expired_records_total > 0 unless last_over_time(flipstream_expired_records_total[1h] offset 1h))
          )
        labels: {severity: critical}
        annotations:
          summary: Kafka deleted input before it was read, so those flips are not counted.
          action: Lengthen the input topic's retention. The workers' logs say which partitions lost how much.

      - alert: FlipstreamLagGrowing
        expr: |
          min_over_time(sum by (job) (flipstream_lag_records)[5m:30s])
            > max_over_time(sum by (job) (flipstream_lag_records)[5m:30s] offset 10m)
            > 10000
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Flips arrive faster than they are counted.
          action: Add workers, up to the number of shards, or give each a whole core.

      - alert: FlipstreamNotCommitting
        expr: |
          sum by (job) (flipstream_lag_records) > 0
          and sum by (job) (rate(flipstream_commit_seconds_count[2m])) == 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Flips are waiting, and nothing is being stored.
          action: Read the workers' logs, and check that Kafka or the data folder can be written to.

      - alert: FlipstreamWorkerDown
        expr: up{job=~".*flipstream.*"} == 0 or absent(up{job=~".*flipstream.*"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: A worker does not answer, or Prometheus finds none.
          action: Read the end of its log. A worker that has halted says there what to do.

      - alert: FlipstreamWorkerNotReady
        expr: flipstream_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Worker {{ $labels.instance }} is running, but cannot count.
          action: Ask its /readyz, which gives the reason.

      - alert: FlipstreamWorkerRestarting
        expr: |
          increase(flipstream_restarts_total[15m]) > 2.5
          or changes(flipstream_process_start_time_seconds[15m]) > 2
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.instance }} keeps starting again.
          action: Its log gives the cause of each restart. Check Kafka's health and the memory limit.

      # A worker that cannot reach Kafka reports no shards, so the number is remembered.
      - alert: FlipstreamShardUnowned
        expr: |
          max by (job) (max_over_time(flipstream_shards[1h]))
            > (sum by (job) (flipstream_shards_owned) or 0 * max by (job) (max_over_time(flipstream_shards[1h])))
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Some shards have no worker, so their coins are not being counted.
          action: Start a worker, or see in the logs why one cannot restore its shards.
