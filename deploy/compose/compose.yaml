# A site on one machine. Put the passwords and the time zone in .env first: see docs/deployment.md.

x-colosight: &colosight
  image: colosight:cpu
  init: true
  restart: unless-stopped
  stop_grace_period: 45s
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  environment:
    COLOSIGHT_CONFIG: /etc/colosight/colosight.toml
    COLOSIGHT_DATABASE_URL: postgresql://colosight:${POSTGRES_PASSWORD:?put it in .env}@postgres/colosight
    COLOSIGHT_BROKER_URL: redis://:${REDIS_PASSWORD:?put it in .env}@redis/0
    TZ: ${TZ:?put the clinic's time zone in .env}
  volumes:
    - ${SETTINGS:-./colosight.toml}:/etc/colosight/colosight.toml:ro
    - data:/var/lib/colosight
    - cache:/var/cache/colosight
    - ${BACKUP:-backup}:/var/backups/colosight

services:
  receiver:
    <<: *colosight
    build: {context: ../.., dockerfile: deploy/Dockerfile, target: cpu}
    command: [serve]
    networks: [front, back]
    ports:
      - ${DICOM_ADDRESS:-127.0.0.1}:11112:11112
      # Plain HTTP, so for this machine alone.
      - 127.0.0.1:8080:8080
    depends_on:
      postgres: {condition: service_healthy}
      redis: {condition: service_started}
    healthcheck:
      # Not /health/ready, which waits for the workers that wait for this.
      test:
        - CMD
        - python
        - -c
        - import urllib.request as r; r.urlopen("http://127.0.0.1:8080/health/live")
      interval: 10s
      start_period: 60s

  worker:
    <<: *colosight
    pull_policy: never
    command: [worker]
    networks: [back]
    depends_on:
      receiver: {condition: service_healthy}

  postgres:
    image: postgres:15-bookworm
    restart: unless-stopped
    environment:
      POSTGRES_USER: colosight
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put it in .env}
    volumes: ["postgres:/var/lib/postgresql/data"]
    networks: [back]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, colosight]
      interval: 5s

  redis:
    image: redis:7.2-bookworm
    restart: unless-stopped
    # It only wakes workers, so it keeps nothing.
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?put it in .env}"]
    networks: [back]

  # A PACS with the OHIF viewer, to try it: SETTINGS=./try.toml docker compose --profile try up
  orthanc:
    profiles: [try]
    image: orthancteam/orthanc:25.12.3
    environment:
      DICOM_WEB_PLUGIN_ENABLED: "true"
      OHIF_PLUGIN_ENABLED: "true"
      ORTHANC__OHIF__DATA_SOURCE: dicom-web
      ORTHANC__REGISTERED_USERS: '{"orthanc": "${ORTHANC_PASSWORD:?put it in .env}"}'
      ORTHANC__DICOM_MODALITIES: '{"colosight": ["COLOSIGHT", "receiver", 11112]}'
      ORTHANC__LUA_SCRIPTS: '["/scripts/forward.lua"]'
    volumes: ["./forward.lua:/scripts/forward.lua:ro", "orthanc:/var/lib/orthanc/db"]
    networks: [front]
    ports: ["127.0.0.1:8042:8042"]

networks:
  # The settings name these addresses.
  front:
    ipam:
      config: [{subnet: 172.29.112.0/24, gateway: 172.29.112.1}]
  back:
    internal: true

volumes:
  data:
  cache:
  backup:
  postgres:
  orthanc:
