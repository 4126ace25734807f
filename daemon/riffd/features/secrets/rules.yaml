# What riffd adds to Kingfisher's rules. `detection.py` drops the matches whose value does not look random.
rules:
  - id: riffd.aws-access-key-id
    name: An AWS access key id without its secret
    pattern: '\b((?:AKIA|ASIA)[A-Z2-7]{16})\b'
    confidence: medium
    min_entropy: 3.0
  - id: riffd.assigned-secret
    name: A random value that is assigned to a name such as API_KEY or PASSWORD
    pattern: '(?i)(?:(?:api|access|auth|app|secret|private|signing|encryption|master|license)[_-]?key(?:_base)?|secret|token|passw(?:or)?d|passphrase|_pass|_pwd)["''`]?[ \t]{0,8}(?:=|:|:=)[ \t]{0,8}["''`]?([a-z0-9_+/~-][a-z0-9_+/~.-]{15,500}={0,2})(?:[\s"''`;]|$)'
    confidence: medium
    min_entropy: 3.0
  - id: riffd.bearer-token
    name: A random value after Bearer
    pattern: '\bBearer[ \t]{1,4}([A-Za-z0-9_+/~-][A-Za-z0-9_+/~.-]{19,500}={0,2})(?:[\s"''`;]|$)'
    confidence: medium
    min_entropy: 3.0
