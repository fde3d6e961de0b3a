# The mail servers of the test suite. The fixtures start them one at a time: they write the
# certificate, users and configuration into RIG_DIR, and set the other variables.
name: ${RIG_PROJECT:-mailgw-rig}

x-rig-folder: &rig-folder
  # The same path inside and out, so that one generated configuration serves both.
  - ${RIG_DIR:?is set by the test fixtures}:${RIG_DIR}

services:
  dovecot:
    image: dovecot/dovecot:2.3.21
    command: ["/usr/sbin/dovecot", "-F", "-c", "${RIG_DIR}/dovecot.conf"]
    volumes: *rig-folder
    ports:
      - "127.0.0.1:${IMAP_PORT:-3993}:${IMAP_PORT:-3993}"
    stop_grace_period: 1s

  greenmail:
    image: greenmail/standalone:2.1.13
    environment:
      GREENMAIL_OPTS: ${GREENMAIL_OPTS:-}
    volumes: *rig-folder
    ports:
      - "127.0.0.1:${IMAP_PORT:-3993}:${IMAP_PORT:-3993}"
      - "127.0.0.1:${SMTP_PORT:-3465}:${SMTP_PORT:-3465}"
      - "127.0.0.1:${API_PORT:-8080}:${API_PORT:-8080}"
    stop_grace_period: 1s
