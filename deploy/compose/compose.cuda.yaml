# Analyse on the first GPU: docker compose -f compose.yaml -f compose.cuda.yaml up
# For each further GPU, copy the whole worker under another name, with its own device id.

services:
  worker:
    image: colosight:cuda
    build: {context: ../.., dockerfile: deploy/Dockerfile, target: cuda}
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["0"], capabilities: [gpu]}]
