# Runs beside a BTCPay Server that was installed with btcpayserver-docker. In /data/paidonce.toml:
#   listen = "0.0.0.0:8787"
#   admin_listen = "0.0.0.0:8788"
# and, in the source, url = "http://btcpayserver:49392".
services:
  paidonce:
    build:
      context: ../..
      dockerfile: examples/deploy/Dockerfile
    restart: unless-stopped
    stop_grace_period: 60s
    init: true
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    volumes: [data:/data]
    # Both on the host's loopback: a reverse proxy publishes the first, and the second stays private.
    ports: ["127.0.0.1:8787:8787", "127.0.0.1:8788:8788"]
    networks: [btcpay]

volumes:
  data:

networks:
  btcpay:
    external: true
    name: generated_default
