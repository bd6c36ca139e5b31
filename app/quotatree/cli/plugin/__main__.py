from quotatree.cli.plugin.main import main

raise SystemExit(main())
