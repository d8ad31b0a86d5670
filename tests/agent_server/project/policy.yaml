agents:
  clerk: &policy
    secret: [log_in.pin]
    rules:
      - {tool: pay, action: ask}
      - {tool: mail, action: allow}
      - {tool: log_in, action: allow}
      - {tool: shred, action: block, note: Legal told us to}
  careful: *policy
  nested: *policy
  tally: *policy
