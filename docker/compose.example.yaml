# One account, served over HTTP to this machine and to the other services of this file.
# Copy it, set the account, and see docs/http.md for the commands.
name: mailgw

services:
  mailgw:
    build:
      context: ..
      dockerfile: docker/Dockerfile
    # Other services reach it as http://mailgw:8765/mcp.
    command: [serve, --http, --host, 0.0.0.0, --allow-host, mailgw]
    ports:
      - 127.0.0.1:8765:8765
    environment:
      MAILGW_EMAIL: ann@example.com
      MAILGW_IMAP_HOST: mail.example.com
      MAILGW_SMTP_HOST: mail.example.com
      MAILGW_PASSWORD_FILE: /run/secrets/mail_password
    secrets: [mail_password]
    volumes:
      - data:/data
    read_only: true
    tmpfs: [/tmp]
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    # Running calls get six seconds, and then each account is closed.
    stop_grace_period: 30s
    restart: unless-stopped

secrets:
  mail_password:
    # Compose keeps the file's owner and mode, so user 10001 must be able to read it.
    file: ${MAIL_PASSWORD_FILE:?Set MAIL_PASSWORD_FILE to the path of a file that holds the password}

volumes:
  data:
