# In this folder:
#   for name in aggregator platform chat; do aggregator keygen keys/$name; done
#   OWNER=$(id -u) docker compose up -d
services:
  aggregator:
    build:
      context: ..
      dockerfile: deploy/Containerfile
    command: [serve, --allow-publisher, /keys/platform.key, --allow-reader, /keys/chat.key]
    environment:
      AGGREGATOR_KEY_FILE: /keys/aggregator.key_secret
    # Only its owner can read a secret key.
    user: "${OWNER:?set OWNER to the user id that owns the keys}"
    volumes:
      - ./keys:/keys:ro
    # Remove 127.0.0.1 from a port to let other machines reach it.
    ports:
      - 127.0.0.1:7851:7851
      - 127.0.0.1:7852:7852
    restart: unless-stopped
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    mem_limit: 512m
    pids_limit: 256
