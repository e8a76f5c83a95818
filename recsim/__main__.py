from recsim.cli import main

main()
