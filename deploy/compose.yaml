# INTERFACE=eth0 POSTGRES_PASSWORD=... docker compose -p flowcert -f deploy/compose.yaml up -d
services:
  # Only Suricata touches the network. flowcert reads its captures and its log, with no capability.
  suricata:
    image: jasonish/suricata:7.0
    command: ["-i", "${INTERFACE:?name the interface to capture on}", "--include", "/flowcert.yaml"]
    network_mode: host
    cap_add: [NET_ADMIN, NET_RAW, SYS_NICE]
    environment:
      PGID: 10001  # flowcert's group
    volumes:
      - ./suricata/flowcert.yaml:/flowcert.yaml:ro
      - suricata-rules:/var/lib/suricata
      - suricata-logs:/var/log/suricata
      - captures:/var/log/suricata/pcap
    restart: unless-stopped

  postgres:
    image: postgres:15
    environment:
      POSTGRES_USER: flowcert
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password for the database}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: ["CMD", "pg_isready", "--host=127.0.0.1", "--username=flowcert"]
      interval: 5s
    restart: unless-stopped

  flowcert:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    environment:
      PGPASSWORD: ${POSTGRES_PASSWORD}
      FLOWCERT_DB: postgresql://flowcert@postgres/flowcert
      FLOWCERT_WATCH: /captures
      FLOWCERT_LOGS: /suricata/eve.json
      FLOWCERT_EVE: /var/log/flowcert/eve.json
      FLOWCERT_LISTEN: 0.0.0.0:9731
    ports:
      - 127.0.0.1:9731:9731
    volumes:
      - captures:/captures:ro
      - suricata-logs:/suricata:ro
      - state:/var/lib/flowcert
      - events:/var/log/flowcert
    depends_on:
      postgres:
        condition: service_healthy
      suricata:
        condition: service_started
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    cpus: 2
    cpu_shares: 200
    mem_limit: 3g
    pids_limit: 128
    stop_grace_period: 90s
    restart: unless-stopped

volumes:
  captures:
  database:
  events:
  state:
  suricata-logs:
  suricata-rules:
