"""Lesion records, pathology and the gate's evidence."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.create_table(
        "strata",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("weights", sa.Text(), nullable=False),
        sa.Column("processor", sa.Text(), nullable=False),
        sa.Column("light", sa.String(32), nullable=False),
        sa.Column("stamp", sa.Text(), nullable=False),
        sa.PrimaryKeyConstraint("id", name="pk_strata"),
        sa.UniqueConstraint(
            "weights", "processor", "light", name="uq_strata_weights_processor_light"
        ),
    )
    op.create_table(
        "exclusions",
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("kind", sa.String(32), nullable=False),
        sa.Column("entered", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_exclusions_study_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("study_id", "kind", "entered", name="pk_exclusions"),
    )
    op.create_table(
        "jars",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("accession", sa.Text(), nullable=False),
        sa.Column("patient_identifier", sa.Text(), nullable=False),
        sa.Column("procedure_date", sa.Date()),
        sa.Column("label", sa.Text(), nullable=False),
        sa.Column("numbers", sa.JSON(), nullable=False),
        sa.Column("site", sa.String(32)),
        sa.Column("size_mm", sa.Double()),
        sa.Column("text", sa.Text(), nullable=False),
        sa.Column("histology", sa.String(32)),
        sa.Column("unclear", sa.Text()),
        sa.Column("imported", sa.Text(), nullable=False),
        sa.Column("study_id", sa.Integer()),
        sa.Column("lesion_ids", sa.JSON(), nullable=False),
        sa.Column("assigned", sa.Boolean(), nullable=False),
        sa.Column("settled", sa.Boolean(), nullable=False),
        sa.Column("reason", sa.Text()),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_jars_study_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_jars"),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_jars_accession_study_id", "jars", ["accession", "study_id"])
    op.create_index("ix_jars_histology_study_id", "jars", ["histology", "study_id"])
    op.create_index(
        "ix_jars_patient_identifier_study_id", "jars", ["patient_identifier", "study_id"]
    )
    op.create_index("ix_jars_settled_id", "jars", ["settled", "id"])
    op.create_index("ix_jars_study_id", "jars", ["study_id"])
    op.create_table(
        "scores",
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("weights", sa.Text(), nullable=False),
        sa.Column("score", sa.Double(), nullable=False),
        sa.Column("flagged", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_scores_study_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("study_id", "weights", name="pk_scores"),
    )
    op.create_table(
        "calls",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("lesion_id", sa.Integer()),
        sa.Column("study_id", sa.Integer()),
        sa.Column("weights", sa.Text(), nullable=False),
        sa.Column("stratum_id", sa.Integer(), nullable=False),
        sa.Column("at", sa.BigInteger(), nullable=False),
        sa.Column("patient", sa.BigInteger(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("neoplastic", sa.Boolean(), nullable=False),
        sa.Column("holds", sa.Boolean(), nullable=False),
        sa.Column("frozen", sa.Boolean(), nullable=False),
        sa.Column("offered", sa.Boolean(), nullable=False),
        sa.Column("audit", sa.Boolean(), nullable=False),
        sa.Column("outcome", sa.String(32), nullable=False),
        sa.ForeignKeyConstraint(
            ["lesion_id"], ["lesions.id"], name="fk_calls_lesion_id", ondelete="SET NULL"
        ),
        sa.ForeignKeyConstraint(["stratum_id"], ["strata.id"], name="fk_calls_stratum_id"),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_calls_study_id", ondelete="SET NULL"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_calls"),
        sa.UniqueConstraint("lesion_id", "weights", name="uq_calls_lesion_id_weights"),
    )
    op.create_index(
        "ix_calls_stratum_id_audit_at_patient_outcome",
        "calls",
        ["stratum_id", "audit", "at", "patient", "outcome"],
    )
    op.create_index(
        "ix_calls_stratum_id_outcome_at_patient_number",
        "calls",
        ["stratum_id", "outcome", "at", "patient", "number"],
    )
    op.create_index("ix_calls_study_id", "calls", ["study_id"])
    op.create_table(
        "jar_versions",
        sa.Column("id", sa.Integer(), nullable=False),
        sa.Column("jar_id", sa.Integer(), nullable=False),
        sa.Column("who", sa.Text(), nullable=False),
        sa.Column("at", sa.DateTime(), nullable=False),
        sa.Column("what", sa.Text(), nullable=False),
        sa.ForeignKeyConstraint(
            ["jar_id"], ["jars.id"], name="fk_jar_versions_jar_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("id", name="pk_jar_versions"),
    )
    op.create_index("ix_jar_versions_jar_id", "jar_versions", ["jar_id"])
    op.create_table(
        "lesion_records",
        sa.Column("lesion_id", sa.Integer(), nullable=False),
        sa.Column("study_id", sa.Integer(), nullable=False),
        sa.Column("number", sa.Integer(), nullable=False),
        sa.Column("views", sa.BigInteger(), nullable=False),
        sa.Column("header_site", sa.String(32)),
        sa.Column("header_size_mm", sa.Double()),
        sa.Column("entered_site", sa.String(32)),
        sa.Column("entered_size_mm", sa.Double()),
        sa.Column("done", sa.String(32)),
        sa.Column("merged_into", sa.Integer()),
        sa.Column("separate_from", sa.JSON(), nullable=False),
        sa.Column("flagged_in", sa.Integer()),
        sa.Column("shown_live", sa.Boolean(), nullable=False),
        sa.ForeignKeyConstraint(["flagged_in"], ["strata.id"], name="fk_lesion_records_flagged_in"),
        sa.ForeignKeyConstraint(
            ["lesion_id"], ["lesions.id"], name="fk_lesion_records_lesion_id", ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(
            ["study_id"], ["studies.id"], name="fk_lesion_records_study_id", ondelete="CASCADE"
        ),
        sa.PrimaryKeyConstraint("lesion_id", name="pk_lesion_records"),
    )
    op.create_index("ix_lesion_records_flagged_in", "lesion_records", ["flagged_in"])
    op.create_index("ix_lesion_records_study_id", "lesion_records", ["study_id"])
