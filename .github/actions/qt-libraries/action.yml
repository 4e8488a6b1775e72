name: Qt's system libraries
description: Set-up installs these only as root, which a runner's user is not.

runs:
  using: composite
  steps:
    - shell: bash
      run: |
        packages=$(sed -nE 's/^    "lib[^"]*": "([^"]*)",$/\1/p' app/display.py)
        sudo apt-get update -qq
        sudo apt-get install -y --no-install-recommends fonts-dejavu-core $packages
