from quotatree.cli.main import main

raise SystemExit(main())
