%YAML 1.1
---
# Merge these into `outputs` in suricata.yaml. The compose file includes them in its place.
outputs:
  - eve-log:
      enabled: yes
      filetype: regular
      filename: eve.json
      community-id: true
      community-id-seed: 0  # flowcert's community_seed
      types:
        - alert
        - flow
        - tls
        - http

  - pcap-log:
      enabled: yes
      dir: /var/log/suricata/pcap
      mode: multi
      filename: log.pcap.%n.%t
      ts-format: usec
      # The ring holds limit x max-files for each thread. It must outlast a restart of flowcert.
      limit: 100mb
      max-files: 20
      compression: none

      # Any other value of these three removes traffic that the model needs.
      use-stream-depth: no
      honor-pass-rules: no
      conditional: all
