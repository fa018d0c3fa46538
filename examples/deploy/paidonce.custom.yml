# A fragment for btcpayserver-docker, whose nginx then serves paidonce on a second host name.
# Change that name in both places, and the email address. docs/install.md has the steps.
services:
  paidonce:
    image: paidonce:latest
    # It is loaded from a file, and a failed pull would stop BTCPay's own set-up.
    pull_policy: never
    container_name: paidonce
    restart: unless-stopped
    stop_grace_period: 60s
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    environment:
      VIRTUAL_HOST: pay.example.com
      LETSENCRYPT_HOST: pay.example.com
      LETSENCRYPT_EMAIL: you@example.com
      VIRTUAL_HOST_NAME: paidonce
      VIRTUAL_PORT: "8787"
    expose: ["8787"]
    # The dashboard, for this machine alone.
    ports: ["127.0.0.1:8788:8788"]
    volumes: ["paidonce_data:/data"]

volumes:
  paidonce_data:
