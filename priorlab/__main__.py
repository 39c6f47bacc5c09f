from priorlab.cli.main import main

raise SystemExit(main())
